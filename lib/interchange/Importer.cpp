//===- Importer.cpp - Builds a program from any format --------------------===//

#include "lib/interchange/Importer.h"

#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/Types.h"
#include "lib/interchange/Expressible.h"
#include "lib/interchange/Unknowns.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace mil {

/// Reports `softmax 'probs': <message>` for an op that does not exist yet.
static LogicalResult reject(const ImportedOp &op, const std::string &message) {
  if (op.results.empty())
    return emitError(op.loc, fmt::format("{}: {}", op.kind, message));
  return emitError(
      op.loc, fmt::format("{} '{}': {}", op.kind, op.results[0].name, message));
}

static LogicalResult check(Location loc, const absl::Status &status) {
  return status.ok() ? success() : emitError(loc, messageOf(status));
}

/// Removes the attribute called `name` if it is an `Attr`, and gives it.
template <typename Attr>
static Attr take(ImportedOp &op, StringRef name) {
  auto *found = llvm::find_if(op.attributes, [&](NamedAttribute attribute) {
    return attribute.getName() == name && isa<Attr>(attribute.getValue());
  });
  if (found == op.attributes.end())
    return {};
  auto value = cast<Attr>(found->getValue());
  op.attributes.erase(found);
  return value;
}

static std::optional<StringRef> takeOpName(ImportedOp &op) {
  auto name = take<DenseStringElementsAttr>(op, "name");
  if (!name)
    return std::nullopt;
  if (name.getType().getRank() == 0)
    return name.getRawStringData().front();
  op.attributes.emplace_back("name", name);
  return std::nullopt;
}

static LogicalResult checkUniqueArguments(const ImportedOp &op) {
  llvm::SmallDenseSet<StringRef, 16> seen;
  for (const Argument &argument : op.arguments)
    if (!seen.insert(argument.name).second)
      return reject(
          op, fmt::format("the parameter '{}' is bound twice", argument.name));
  return success();
}

static LogicalResult prepareConst(ImportedOp &op, OperationState &state) {
  auto value = take<TypedAttr>(op, "val");
  if (!value)
    return reject(op, "the attribute 'val' is missing");
  if (op.results.size() != 1)
    return reject(
        op, fmt::format("it has {} results; expected 1", op.results.size()));
  if (!op.arguments.empty())
    return reject(op,
                  fmt::format("'{}' is bound, but a const has no parameters",
                              op.arguments[0].name));
  if (!refinesType(value.getType(), op.results[0].type))
    return reject(
        op, fmt::format("'val' is {}; expected {}, as the result is declared",
                        spell(value.getType()), spell(op.results[0].type)));
  op.results[0].type = value.getType();
  state.addAttribute(ConstOp::getValAttrName(state.name), value);
  return success();
}

static void prepareOpaque(const ImportedOp &op, size_t blockCount,
                          OperationState &state) {
  mlir::Builder builder(state.getContext());
  SmallVector<StringRef> parameters;
  for (const Argument &argument : op.arguments) {
    parameters.append(argument.values.size(), argument.name);
    state.addOperands(argument.values);
  }
  state.addAttribute(OpaqueOp::getKindAttrName(state.name),
                     builder.getStringAttr(op.kind));
  state.addAttribute(OpaqueOp::getParametersAttrName(state.name),
                     builder.getStrArrayAttr(parameters));
  for (size_t i = 0; i < blockCount; ++i)
    state.addRegion();
}

Importer::Importer(Location loc, StringRef version,
                   ArrayRef<NamedAttribute> attributes)
    : program(ModuleOp::create(loc)) {
  (*program)->setAttr(versionAttrName,
                      StringAttr::get(loc.getContext(), version));
  if (!attributes.empty())
    (*program)->setAttr(attributesAttrName,
                        DictionaryAttr::get(loc.getContext(), attributes));
}

Importer::~Importer() {
  // After an error, unfinished blocks still use one another's values.
  for (Scope &scope : scopes) {
    scope.block->dropAllReferences();
    for (std::unique_ptr<Block> &block : scope.ended)
      block->dropAllReferences();
  }
}

LogicalResult Importer::beginFunction(Location loc, StringRef name,
                                      StringRef opset,
                                      ArrayRef<Declaration> inputs,
                                      ArrayRef<NamedAttribute> attributes) {
  OpBuilder builder = OpBuilder::atBlockEnd(program->getBody());
  if (!functionNames.insert(builder.getStringAttr(name)).second)
    return emitError(loc,
                     fmt::format("the function '{}' is defined twice", name));
  if (failed(beginBlock(loc, inputs)))
    return failure();

  function = func::FuncOp::create(
      builder, loc, name,
      builder.getFunctionType(scopes.back().block->getArgumentTypes(), {}));
  function->setAttr(opsetAttrName, builder.getStringAttr(opset));
  if (!attributes.empty())
    function->setAttr(attributesAttrName,
                      DictionaryAttr::get(loc.getContext(), attributes));
  function.setAllArgAttrs(
      llvm::map_to_vector(inputs, [&](const Declaration &input) {
        return builder.getDictionaryAttr(
            {{nameAttrName, builder.getStringAttr(input.name)}});
      }));
  return success();
}

LogicalResult Importer::endFunction(Location loc, ArrayRef<Reference> outputs) {
  FailureOr<SmallVector<Value>> values = lookupAll(outputs);
  if (failed(values))
    return failure();
  OpBuilder builder(loc.getContext());
  Block *body = scopes.back().block.release();
  scopes.pop_back();
  function.getBody().push_back(body);
  builder.setInsertionPointToEnd(body);
  func::ReturnOp::create(builder, loc, *values);

  function.setFunctionType(builder.getFunctionType(
      body->getArgumentTypes(), ValueRange(*values).getTypes()));
  function.setAllResultAttrs(
      llvm::map_to_vector(outputs, [&](const Reference &output) {
        return builder.getDictionaryAttr(
            {{nameAttrName, builder.getStringAttr(output.name)}});
      }));
  return success();
}

LogicalResult Importer::beginBlock(Location loc, ArrayRef<Declaration> inputs) {
  if (failed(check(loc, checkNesting(static_cast<int64_t>(scopes.size()) + 1))))
    return failure();
  scopes.push_back({std::make_unique<Block>()});
  for (const Declaration &input : inputs) {
    Value value = scopes.back().block->addArgument(
        input.type, namedLoc(input.loc, input.name));
    if (failed(define(input, value)))
      return failure();
  }
  return success();
}

LogicalResult Importer::endBlock(Location loc, ArrayRef<Reference> outputs) {
  FailureOr<SmallVector<Value>> values = lookupAll(outputs);
  if (failed(values))
    return failure();
  std::unique_ptr<Block> block = std::move(scopes.back().block);
  scopes.pop_back();
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(block.get());
  YieldOp::create(builder, loc, *values);
  scopes.back().ended.push_back(std::move(block));
  return success();
}

// A nested block may hide a name of the blocks around it.
LogicalResult Importer::define(const Declaration &declaration, Value value) {
  if (declaration.name.empty())
    return emitError(declaration.loc, "a value has an empty name");
  auto [entry, isNew] =
      scopes.back().values.try_emplace(declaration.name, value);
  if (isNew)
    return success();
  InFlightDiagnostic error = emitError(
      declaration.loc, fmt::format("'{}' is defined twice", declaration.name));
  error.attachNote(sourceLoc(entry->second.getLoc()))
      << "the first definition is here";
  return error;
}

Value Importer::lookup(const Reference &reference) {
  for (const Scope &scope : llvm::reverse(scopes))
    if (Value value = scope.values.lookup(reference.name))
      return value;
  emitError(reference.loc,
            fmt::format("'{}' is not defined before this use", reference.name));
  return {};
}

FailureOr<SmallVector<Value>>
Importer::lookupAll(ArrayRef<Reference> references) {
  SmallVector<Value> values;
  for (const Reference &reference : references)
    if (!values.emplace_back(lookup(reference)))
      return failure();
  return values;
}

Value Importer::literal(Location loc, TypedAttr value) {
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(scopes.back().block.get());
  return ConstOp::create(builder, literalLoc(loc), value.getType(), value);
}

LogicalResult Importer::prepareKnown(ImportedOp &op, const OpSchema &schema,
                                     OperationState &state) {
  for (const ParamSchema &param : schema.params) {
    auto *argument = llvm::find_if(op.arguments, [&](const Argument &bound) {
      return bound.name == param.name;
    });
    size_t count = argument == op.arguments.end() ? 0 : argument->values.size();
    if (count > 1 && !param.variadic)
      return reject(op,
                    fmt::format("the parameter '{}' has {} values; expected 1",
                                param.name, count));

    // Before ios18, constexpr ops hold their parameters as attributes.
    if (state.name.hasTrait<Constexpr>()) {
      if (auto value = take<TypedAttr>(op, param.name)) {
        if (count++ != 0)
          return reject(
              op, fmt::format("the parameter '{}' is bound twice", param.name));
        op.arguments.emplace_back(param.name, literal(op.loc, value));
      }
    }
    if (count == 0 && !param.optional && !param.variadic)
      return reject(op, fmt::format("the required parameter '{}' is missing",
                                    param.name));
  }
  addArguments(state, schema, op.arguments);
  return success();
}

LogicalResult Importer::addOp(ImportedOp op) {
  if (failed(check(op.loc, checkOpCount(++opCount))) ||
      failed(checkUniqueArguments(op)))
    return failure();
  llvm::erase_if(op.arguments, [](const Argument &argument) {
    return argument.values.empty();
  });

  MLIRContext *context = op.loc.getContext();
  std::vector<std::unique_ptr<Block>> &blocks = scopes.back().ended;
  const OpSchema *schema = lookupSchema(context, op.kind);
  bool isConst = op.kind == "const";
  bool isKnown =
      schema && llvm::all_of(op.arguments, [&](const Argument &argument) {
        return schema->find(argument.name) != nullptr;
      });

  SmallVector<StringRef, 1> names = llvm::map_to_vector<1>(
      op.results, [](const Declaration &result) { return result.name; });
  OperationState state(
      namedLoc(op.loc, names, takeOpName(op)),
      fmt::format("mil.{}", isConst || isKnown ? op.kind : "opaque"));
  if (!isConst && !isKnown)
    prepareOpaque(op, blocks.size(), state);
  else if (failed(isConst ? prepareConst(op, state)
                          : prepareKnown(op, *schema, state)))
    return failure();

  if (state.regions.size() != blocks.size())
    return reject(op, fmt::format("it has {} nested blocks; expected {}",
                                  blocks.size(), state.regions.size()));
  if (state.name.hasTrait<OpTrait::OneResult>() && op.results.size() != 1)
    return reject(
        op, fmt::format("it has {} results; expected 1", op.results.size()));
  for (auto [region, block] : llvm::zip(state.regions, blocks))
    region->push_back(block.release());
  blocks.clear();

  for (const Declaration &result : op.results)
    state.addTypes(result.type);
  if (!op.opset.empty())
    state.addAttribute(opsetAttrName, StringAttr::get(context, op.opset));
  if (!op.attributes.empty())
    state.addAttribute(attributesAttrName,
                       DictionaryAttr::get(context, op.attributes));

  Operation *created = Operation::create(state);
  scopes.back().block->push_back(created);
  for (auto [result, value] : llvm::zip(op.results, created->getResults()))
    if (failed(define(result, value)))
      return failure();
  return success();
}

OwningOpRef<ModuleOp> Importer::finish() {
  llvm::for_each(program->getOps<func::FuncOp>(), hideUnknownUses);
  if (failed(verify(*program)))
    return nullptr;
  return std::move(program);
}

} // namespace mil
