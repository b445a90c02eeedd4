//===- Builder.cpp - Typed construction of mil ops ------------------------===//

#include "dialect/Builder.h"

#include "dialect/ArgumentChecks.h"
#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/Names.h"
#include "dialect/Program.h"
#include "dialect/TypeInference.h"
#include "dialect/Types.h"

using namespace mlir;

namespace mil {

/// Gives `value` the extents that `known` has and its own type lacks.
static bool refineType(Value value, Type known) {
  auto current = dyn_cast<RankedTensorType>(value.getType());
  auto other = dyn_cast<RankedTensorType>(known);
  if (!current || !other || current == other ||
      current.getRank() != other.getRank())
    return false;
  SmallVector<int64_t> shape(current.getShape());
  for (auto [extent, otherExtent] : llvm::zip(shape, other.getShape()))
    if (ShapedType::isDynamic(extent))
      extent = otherExtent;
  value.setType(current.clone(shape));
  return value.getType() != current;
}

bool refineResultTypes(Operation *op) {
  auto known = dyn_cast<MILOp>(op);
  TypeInference infer(op);
  if (!known || failed(known.inferTypes(infer)))
    return false;
  bool changed = false;
  for (auto [result, type] : llvm::zip(op->getResults(), infer.getTypes()))
    changed |= refineType(result, type);
  return changed;
}

Builder::Builder(OpBuilder &builder, Location loc)
    : builder(builder), loc(sourceLoc(loc)) {}

Value Builder::constant(TypedAttr value) {
  return ConstOp::create(builder, loc, value);
}

FailureOr<Value> Builder::constant(const Tensor &tensor) {
  FailureOr<TypedAttr> value = storeTensor(loc, tensor);
  if (failed(value))
    return failure();
  return constant(*value);
}

Value Builder::scalar(double value, Type elementType) {
  return constant(
      toDenseAttr(builder.getContext(),
                  Tensor::fromFloats(*toDType(elementType), {}, {value})));
}

/// A number that int32 cannot hold stays exact, in a type that no op takes. So
/// the rewrite goes on soundly, and the verifier then refuses its result.
static DenseElementsAttr integerAttr(MLIRContext *context, Shape shape,
                                     ArrayRef<int64_t> values) {
  DType type =
      llvm::all_of(values, llvm::isInt<32>) ? DType::Int32 : DType::Int64;
  return toDenseAttr(context, Tensor::fromInts(type, std::move(shape), values));
}

Value Builder::integer(int64_t value) {
  return constant(integerAttr(builder.getContext(), {}, value));
}

Value Builder::boolean(bool value) {
  return scalar(value, builder.getI1Type());
}

Value Builder::integers(ArrayRef<int64_t> values) {
  return constant(
      integerAttr(builder.getContext(), {std::ssize(values)}, values));
}

Value Builder::booleans(ArrayRef<bool> values) {
  auto type = RankedTensorType::get({static_cast<int64_t>(values.size())},
                                    builder.getI1Type());
  return constant(DenseElementsAttr::get(type, values));
}

Value Builder::string(StringRef value) {
  auto type = RankedTensorType::get({}, builder.getType<StringType>());
  return constant(DenseElementsAttr::get(type, ArrayRef(value)));
}

static size_t countValues(ArrayRef<Argument> arguments, StringRef name) {
  size_t count = 0;
  for (const Argument &argument : arguments)
    if (argument.name == name)
      count += argument.values.size();
  return count;
}

std::optional<std::string> findBindingFault(const OpSchema &schema,
                                            ArrayRef<Argument> arguments) {
  for (const Argument &argument : arguments)
    if (!argument.values.empty() && !schema.find(argument.name))
      return fmt::format(
          "has no parameter '{}'; expected one of {}", argument.name,
          fmt::join(llvm::map_to_vector(
                        schema.params,
                        [](const ParamSchema &param) { return param.name; }),
                    ", "));
  for (const ParamSchema &param : schema.params) {
    size_t count = countValues(arguments, param.name);
    if (count == 0 && !param.optional)
      return fmt::format("{} is missing; expected a value", param.name);
    if (count > 1 && !param.variadic)
      return fmt::format("{} has {} values; expected one", param.name, count);
  }
  return std::nullopt;
}

/// Callers expect an op and read its results, so they get one of the right kind
/// that the verifier refuses.
static Operation *createInvalid(Builder &builder, const OpSchema &schema,
                                TypeRange types, const std::string &fault) {
  emitError(builder.getLoc(),
            fmt::format("cannot build {}: {}", schema.name, fault));
  OpBuilder &ops = builder.getOpBuilder();
  Value filler = builder.scalar(0, ops.getF32Type());
  SmallVector<Argument> arguments;
  for (const ParamSchema &param : schema.params)
    if (!param.optional)
      arguments.emplace_back(param.name, filler);
  OperationState state(builder.getLoc(), ("mil." + schema.name).str());
  addArguments(state, schema, arguments);
  state.addAttribute("mil.failed_to_build", ops.getUnitAttr());
  state.addTypes(types);
  constexpr size_t mostNamedResults = 4;
  if (types.empty() && !state.name.hasTrait<OpTrait::ZeroResults>())
    state.types.assign(
        state.name.hasTrait<OpTrait::OneResult>() ? 1 : mostNamedResults,
        filler.getType());
  return ops.create(state);
}

Operation *Builder::create(const OpSchema &schema, ArrayRef<Argument> arguments,
                           TypeRange types) {
  if (std::optional<std::string> fault = findBindingFault(schema, arguments))
    return createInvalid(*this, schema, types, *fault);
  Block *block = builder.getInsertionBlock();
  Operation *parent = block ? block->getParentOp() : nullptr;
  SmallVector<Argument> complete(arguments);
  for (auto [param, value] : missingDefaults(
           schema, arguments, parent ? opsetOf(parent) : Opset::ios18,
           builder.getContext()))
    complete.emplace_back(param->name, constant(value));

  OperationState state(loc, ("mil." + schema.name).str());
  addArguments(state, schema, complete);
  state.addTypes(types);
  if (types.empty() && state.regions.empty()) {
    // The number of results is not known yet, so inference reads a draft.
    OwningOpRef<Operation *> draft = Operation::create(state);
    // Outside a block the draft would not find its function's opset.
    if (block)
      block->getOperations().insert(builder.getInsertionPoint(), *draft);
    TypeInference infer(*draft);
    if (failed(llvm::cast<MILOp>(*draft).inferTypes(infer)))
      return createInvalid(*this, schema, types, infer.getMessage());
    state.addTypes(infer.getTypes());
  }
  return builder.create(state);
}

Operation *Builder::recreate(Operation *op, ArrayRef<Argument> changes,
                             TypeRange types) {
  SmallVector<Argument> arguments(changes);
  for (const Argument &argument : getArguments(op))
    if (llvm::none_of(changes, [&](const Argument &change) {
          return change.name == argument.name;
        }))
      arguments.push_back(argument);
  Operation *result =
      create(llvm::cast<MILOp>(op).getSchema(), arguments, types);
  result->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return result;
}

/// Gives the op that defines `to` the names of `from`, unless it has its own.
static void passNames(OpResult from, OpResult to) {
  Operation *op = to.getOwner();
  if (nameOf(from).empty() || !nameOf(to).empty())
    return;
  SmallVector<StringRef> names = llvm::map_to_vector(
      op->getResults(), [](Value result) { return nameOf(result); });
  names[to.getResultNumber()] = nameOf(from);
  op->setLoc(namedLoc(from.getLoc(), names, opNameOf(from.getOwner())));
}

void replace(RewriterBase &rewriter, Operation *op, ValueRange values) {
  for (auto [old, value] : llvm::zip(op->getResults(), values)) {
    // A function's arguments keep their names and types.
    if (auto result = dyn_cast_if_present<OpResult>(value)) {
      passNames(old, result);
      refineType(result, old.getType());
    }
  }
  rewriter.replaceOp(op, values);
}

} // namespace mil
