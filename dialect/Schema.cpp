//===- Schema.cpp - Operands by parameter name ----------------------------===//

#include "dialect/Schema.h"

#include "dialect/Program.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

static constexpr StringLiteral segmentsAttrName = "operandSegmentSizes";

bool ParamSchema::accepts(Type elementType, Opset opset) const {
  std::optional<DType> type = toDType(elementType);
  if (!type)
    return false;
  StringRef wanted = nameOf(*type);
  return llvm::any_of(llvm::split(types, ' '), [&](StringRef entry) {
    auto [first, second] = entry.split(':');
    return second.empty() ? first == wanted
                          : second == wanted && parseOpset(first) <= opset;
  });
}

const ParamSchema *OpSchema::find(StringRef param) const {
  auto found = llvm::find_if(
      params, [&](const ParamSchema &p) { return p.name == param; });
  return found == params.end() ? nullptr : &*found;
}

const OpSchema *lookupSchema(MLIRContext *context, StringRef name) {
  auto info = RegisteredOperationName::lookup(("mil." + name).str(), context);
  auto *model = info ? info->getInterface<MILOp>() : nullptr;
  return model ? &model->getSchema() : nullptr;
}

/// Calls `visit` with each parameter and its operands, bound or not.
static void forEachParam(
    MILOp op,
    function_ref<void(const ParamSchema &, MutableArrayRef<OpOperand>)> visit) {
  const OpSchema &schema = op.getSchema();
  ArrayRef<int32_t> segments;
  if (op->hasTrait<OpTrait::AttrSizedOperandSegments>())
    segments = cast<DenseI32ArrayAttr>(*op->getInherentAttr(segmentsAttrName));
  MutableArrayRef<OpOperand> rest = op->getOpOperands();
  for (auto [index, param] : llvm::enumerate(schema.params)) {
    size_t count = 1;
    if (!segments.empty())
      count = segments[index];
    else if (param.optional || param.variadic)
      count = op->getNumOperands() + 1 - schema.params.size();
    visit(param, rest.take_front(count));
    rest = rest.drop_front(count);
  }
}

SmallVector<Argument> getArguments(Operation *op) {
  SmallVector<Argument> arguments;
  auto bind = [&](StringRef name, Value value) {
    if (arguments.empty() || arguments.back().name != name)
      arguments.emplace_back(name, value);
    else
      arguments.back().values.push_back(value);
  };
  if (auto opaque = dyn_cast<OpaqueOp>(op)) {
    for (auto [name, value] :
         llvm::zip(opaque.getParameters().getAsValueRange<StringAttr>(),
                   opaque.getInputs()))
      bind(name, value);
  } else if (auto known = dyn_cast<MILOp>(op)) {
    forEachParam(known, [&](const ParamSchema &param,
                            MutableArrayRef<OpOperand> operands) {
      for (OpOperand &operand : operands)
        bind(param.name, operand.get());
    });
  }
  return arguments;
}

MutableArrayRef<OpOperand> getArgument(Operation *op, StringRef name) {
  MutableArrayRef<OpOperand> found;
  if (auto known = dyn_cast<MILOp>(op))
    forEachParam(known, [&](const ParamSchema &param,
                            MutableArrayRef<OpOperand> operands) {
      if (param.name == name)
        found = operands;
    });
  return found;
}

const ParamSchema &getParam(OpOperand &operand) {
  const ParamSchema *found = nullptr;
  forEachParam(
      cast<MILOp>(operand.getOwner()),
      [&](const ParamSchema &param, MutableArrayRef<OpOperand> operands) {
        if (operands.begin() <= &operand && &operand < operands.end())
          found = &param;
      });
  return *found;
}

/// Tells an op with several optional or variadic parameters which it was given.
static void addSegments(OperationState &state, ArrayRef<int32_t> segments) {
  if (state.name.hasTrait<OpTrait::AttrSizedOperandSegments>())
    state.addAttribute(segmentsAttrName,
                       DenseI32ArrayAttr::get(state.getContext(), segments));
}

void addArguments(OperationState &state, const OpSchema &schema,
                  ArrayRef<Argument> arguments) {
  SmallVector<int32_t, 16> segments;
  for (const ParamSchema &param : schema.params) {
    size_t before = state.operands.size();
    for (const Argument &argument : arguments)
      if (argument.name == param.name)
        state.addOperands(argument.values);
    segments.push_back(static_cast<int32_t>(state.operands.size() - before));
  }
  addSegments(state, segments);
  if (state.name.hasTrait<OpTrait::NRegions<2>::Impl>()) {
    state.addRegion();
    state.addRegion();
  }
}

ParseResult parseWithSchema(OpAsmParser &parser, OperationState &state,
                            const OpSchema &schema) {
  // Types follow the order of the text, and operands that of the schema.
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<const ParamSchema *> owners;
  auto parseArgument = [&]() -> ParseResult {
    SMLoc place = parser.getCurrentLocation();
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return failure();
    const ParamSchema *param = schema.find(name);
    if (!param || llvm::is_contained(owners, param))
      return parser.emitError(place, fmt::format("{} parameter '{}' of {}",
                                                 param ? "repeated" : "unknown",
                                                 name, schema.name));
    if (param->variadic && succeeded(parser.parseOptionalLParen())) {
      if (parser.parseOperandList(operands) || parser.parseRParen())
        return failure();
    } else if (parser.parseOperand(operands.emplace_back())) {
      return failure();
    }
    owners.resize(operands.size(), param);
    return success();
  };

  SMLoc place = parser.getCurrentLocation();
  FunctionType type;
  SmallVector<Value> values;
  if (parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren,
                                     parseArgument) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(operands, type.getInputs(), place, values))
    return failure();
  for (const ParamSchema &param : schema.params)
    if (!param.optional && !param.variadic &&
        !llvm::is_contained(owners, &param))
      return parser.emitError(place, fmt::format("{} lacks its parameter '{}'",
                                                 schema.name, param.name));

  SmallVector<Argument> arguments;
  for (auto [param, value] : llvm::zip(owners, values))
    arguments.emplace_back(param->name, value);
  addArguments(state, schema, arguments);
  state.addTypes(type.getResults());
  for (auto [index, region] : llvm::enumerate(state.regions))
    if ((index && parser.parseComma()) || parser.parseRegion(*region))
      return failure();
  return success();
}

void printWithSchema(OpAsmPrinter &printer, Operation *op) {
  printer << '(';
  llvm::interleaveComma(
      getArguments(op), printer, [&](const Argument &argument) {
        bool several = argument.values.size() > 1;
        printer << argument.name << (several ? " = (" : " = ");
        printer.printOperands(argument.values);
        printer << (several ? ")" : "");
      });
  printer << ')';
  printer.printOptionalAttrDict(op->getDiscardableAttrDictionary().getValue());
  printer << " : ";
  printer.printFunctionalType(op);
  for (Region &region : op->getRegions()) {
    printer << (region.getRegionNumber() ? ", " : " ");
    printer.printRegion(region);
  }
}

} // namespace mil
