//===- Exporter.cpp - A program as any format writes it -------------------===//

#include "lib/interchange/Exporter.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "lib/interchange/Expressible.h"
#include "lib/interchange/ValueNames.h"
#include "lib/support/Status.h"

using namespace mlir;

namespace mil {

template <typename Named>
static void sortByName(std::vector<Named> &items) {
  llvm::sort(items,
             [](const Named &a, const Named &b) { return a.name < b.name; });
}

static StringRef stringAttrOr(Operation *op, StringRef name,
                              StringRef otherwise) {
  auto attribute = op->getAttrOfType<StringAttr>(name);
  return attribute ? attribute.getValue() : otherwise;
}

static LogicalResult cannotExport(Operation *op, const std::string &reason) {
  return emitError(sourceLoc(op->getLoc()),
                   fmt::format("cannot write MIL: {}", reason));
}

template <typename TypeOrValue>
static LogicalResult check(Operation *op, TypeOrValue item) {
  absl::Status status = checkExpressible(item);
  return status.ok() ? success() : cannotExport(op, messageOf(status));
}

/// Appends the op's MIL attributes to `attributes`, and sorts them all.
static LogicalResult
exportAttributes(Operation *op, std::vector<ExportedAttribute> &attributes) {
  if (auto dictionary = op->getAttrOfType<DictionaryAttr>(attributesAttrName)) {
    size_t implied = attributes.size();
    for (NamedAttribute attribute : dictionary) {
      if (failed(check(op, attribute.getValue())))
        return failure();
      if (llvm::none_of(ArrayRef(attributes).take_front(implied),
                        [&](const auto &other) {
                          return other.name == attribute.getName();
                        }))
        attributes.push_back(
            {attribute.getName(), cast<TypedAttr>(attribute.getValue())});
    }
  }
  sortByName(attributes);
  return success();
}

static ExportedAttribute nameAttribute(MLIRContext *context, StringRef name) {
  auto type = RankedTensorType::get({}, StringType::get(context));
  return {"name",
          cast<TypedAttr>(DenseElementsAttr::get(type, ArrayRef(name)))};
}

/// Whether Core ML wants a constant for this operand written in place.
static bool demandsLiteral(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (!isa<MILOp>(op))
    return false;
  if (op->hasTrait<Constexpr>())
    return true;
  StringRef kind = kindOf(op);
  if (kind == "classify")
    return getParam(operand).name == "classes";
  return kind == "reshape_like" &&
         llvm::is_contained({"begins", "ends", "end_masks"},
                            getParam(operand).name);
}

/// The operand's value, if it is written in place. Blocks give only names.
static TypedAttr literalOf(OpOperand &operand, InlineBlobs inlineBlobs) {
  auto constant = operand.get().getDefiningOp<ConstOp>();
  Operation *user = operand.getOwner();
  if (!constant || user->hasTrait<OpTrait::IsTerminator>())
    return {};
  if (inlineBlobs == InlineBlobs::ConstexprOps &&
      isa<BlobAttr>(constant.getVal()) &&
      !kindOf(user).starts_with("constexpr_"))
    return {};
  return isLiteral(constant) || demandsLiteral(operand) ? constant.getVal()
                                                        : TypedAttr();
}

static bool needsStatement(ConstOp constant, InlineBlobs inlineBlobs) {
  if (constant->use_empty())
    return !isLiteral(constant);
  return llvm::any_of(constant->getUses(), [&](OpOperand &use) {
    return !literalOf(use, inlineBlobs);
  });
}

/// Whether the op's parameters are attributes, as those of the constexpr ops
/// defined before ios18 are. Some of these were never revised.
static bool hasAttributeForm(Operation *op) {
  if (!op->hasTrait<Constexpr>())
    return false;
  const OpSchema &schema = cast<MILOp>(op).getSchema();
  if (opsetOf(op) < Opset::ios18 || schema.opsets.back() < Opset::ios18)
    return true;
  return !getArgument(op, "shape").empty();
}

namespace {

class FunctionExporter {
public:
  FunctionExporter(func::FuncOp function, InlineBlobs inlineBlobs)
      : function(function), inlineBlobs(inlineBlobs), names(function) {}

  LogicalResult run(ExportedFunction &exported);

private:
  StringRef intern(const std::string &name) {
    return StringAttr::get(function.getContext(), name).getValue();
  }
  LogicalResult nameInterface(std::vector<ExportedValue> &outputs);
  LogicalResult exportBlock(Block &block, ExportedBlock &exported);
  LogicalResult exportOp(Operation *op, ExportedOp &exported);
  void exportArguments(Operation *op, ExportedOp &exported);

  func::FuncOp function;
  InlineBlobs inlineBlobs;
  ValueNames names;
};

} // namespace

LogicalResult
FunctionExporter::nameInterface(std::vector<ExportedValue> &outputs) {
  auto clash = [&](StringRef name) {
    return cannotExport(
        function, fmt::format("two inputs or outputs of '{}' are named '{}'",
                              function.getName(), name));
  };
  llvm::DenseMap<StringRef, Value> interface;
  for (BlockArgument input : function.getArguments()) {
    StringRef name = intern(inputName(function, input.getArgNumber()));
    if (!interface.try_emplace(name, input).second)
      return clash(name);
    names.reserve(name);
    names.assign(input, name);
  }

  OperandRange values = function.front().getTerminator()->getOperands();
  for (auto [index, value] : llvm::enumerate(values)) {
    StringRef name = intern(outputName(function, index));
    if (interface.try_emplace(name, value).first->second != value)
      return clash(name);
    names.reserve(name);
    outputs.push_back({name, value.getType()});
    // Of several outputs that are one value, its namesake gets it.
    if (names.lookup(value).empty() && nameOf(value) == name)
      names.assign(value, name);
  }
  for (auto [output, value] : llvm::zip(outputs, values))
    if (names.lookup(value).empty())
      names.assign(value, output.name);
  return success();
}

LogicalResult FunctionExporter::run(ExportedFunction &exported) {
  if (!function.getBody().hasOneBlock())
    return cannotExport(
        function,
        fmt::format("the body of '{}' is not one block", function.getName()));
  exported.source = function;
  exported.name = function.getName();
  exported.opset =
      stringAttrOr(function, opsetAttrName, nameOf(opsetOf(function)));
  std::vector<ExportedValue> outputs;
  if (failed(exportAttributes(function, exported.attributes)) ||
      failed(nameInterface(outputs)) ||
      failed(exportBlock(function.front(), exported.body)))
    return failure();

  // An output that is an input, or another output, needs a value of its own.
  llvm::DenseSet<StringRef> copied;
  for (auto [output, value] : llvm::zip(outputs, exported.body.outputs))
    if (output.name != value.name && copied.insert(output.name).second)
      exported.body.ops.push_back(
          {.source = function.front().getTerminator(),
           .kind = "identity",
           .results = {output},
           .arguments = {{"x", {Binding{.name = value.name}}}},
           .attributes = {nameAttribute(function.getContext(), output.name)}});
  exported.body.outputs = std::move(outputs);
  return success();
}

LogicalResult FunctionExporter::exportBlock(Block &block,
                                            ExportedBlock &exported) {
  Operation *parent = block.getParentOp();
  size_t mark = names.enterBlock();
  for (Value input : block.getArguments()) {
    if (failed(check(parent, input.getType())))
      return failure();
    exported.inputs.push_back({names.define(input), input.getType()});
  }

  for (Operation &op : block) {
    if (isa<YieldOp, func::ReturnOp>(op)) {
      for (Value output : op.getOperands())
        exported.outputs.push_back({names.lookup(output), output.getType()});
      continue;
    }
    if (auto constant = dyn_cast<ConstOp>(op)) {
      if (failed(check(&op, constant.getVal())))
        return failure();
      if (!needsStatement(constant, inlineBlobs))
        continue;
    }
    if (failed(exportOp(&op, exported.ops.emplace_back())))
      return failure();
  }
  names.leaveBlock(mark);
  return success();
}

void FunctionExporter::exportArguments(Operation *op, ExportedOp &exported) {
  auto opaque = dyn_cast<OpaqueOp>(op);
  bool asAttributes = hasAttributeForm(op);
  for (OpOperand &operand : op->getOpOperands()) {
    StringRef name =
        opaque ? cast<StringAttr>(
                     opaque.getParameters()[operand.getOperandNumber()])
                     .getValue()
               : getParam(operand).name;
    TypedAttr literal = literalOf(operand, inlineBlobs);
    if (literal && asAttributes) {
      exported.attributes.push_back({name, literal});
      continue;
    }
    if (exported.arguments.empty() || exported.arguments.back().name != name)
      exported.arguments.push_back({name});
    exported.arguments.back().bindings.push_back(
        {literal, literal ? StringRef() : names.lookup(operand.get())});
  }
  sortByName(exported.arguments);
}

LogicalResult FunctionExporter::exportOp(Operation *op, ExportedOp &exported) {
  if (!isa<MILOp, ConstOp, OpaqueOp>(op))
    return cannotExport(
        op, fmt::format("'{}' is not a MIL op", op->getName().getStringRef()));
  exported.source = op;
  exported.kind = kindOf(op);
  exported.opset = stringAttrOr(op, opsetAttrName, "");
  if (auto constant = dyn_cast<ConstOp>(op))
    exported.attributes.push_back({"val", constant.getVal()});
  else
    exportArguments(op, exported);

  for (Region &region : op->getRegions())
    if (failed(exportBlock(region.front(), exported.blocks.emplace_back())))
      return failure();
  for (Value result : op->getResults()) {
    if (failed(check(op, result.getType())))
      return failure();
    exported.results.push_back({names.define(result), result.getType()});
  }

  // An op that a pass made is named after its result, as coremltools does it.
  std::optional<StringRef> name = opNameOf(op);
  if (!name && op->getNumResults() != 0 && nameOf(op->getResult(0)).empty())
    name = exported.results[0].name;
  if (name)
    exported.attributes.push_back(nameAttribute(op->getContext(), *name));
  return exportAttributes(op, exported.attributes);
}

FailureOr<ExportedProgram> exportProgram(ModuleOp program,
                                         InlineBlobs inlineBlobs) {
  ExportedProgram exported;
  exported.version = stringAttrOr(program, versionAttrName, "1.3");
  if (failed(exportAttributes(program, exported.attributes)))
    return failure();
  for (Operation &op : program.getOps()) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return cannotExport(&op, fmt::format("'{}' is not a function",
                                           op.getName().getStringRef()));
    if (failed(FunctionExporter(function, inlineBlobs)
                   .run(exported.functions.emplace_back())))
      return failure();
  }
  sortByName(exported.functions);
  return exported;
}

} // namespace mil
