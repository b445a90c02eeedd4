//===- Checks.cpp - Constraints that many ops share -----------------------===//

#include "dialect/ops/Checks.h"

#include "lib/support/Status.h"

using namespace mlir;

namespace mil {

Value argumentOf(Operation *op, StringRef param) {
  MutableArrayRef<OpOperand> operands = getArgument(op, param);
  return operands.empty() ? Value() : operands.front().get();
}

LogicalResult mismatch(TypeInference &infer, StringRef param,
                       StringRef expected) {
  Value value = argumentOf(infer, param);
  return infer.error("{} is {}; expected {}", param,
                     value ? describe(value) : "missing", expected);
}

LogicalResult checkStatus(TypeInference &infer, const absl::Status &status) {
  return status.ok() ? success() : infer.error("{}", messageOf(status));
}

LogicalResult checkRank(TypeInference &infer, StringRef param, int64_t least,
                        int64_t most) {
  Value value = argumentOf(infer, param);
  if (!value || (least <= rankOf(value) && rankOf(value) <= most))
    return success();
  std::string expected = fmt::format("rank {}", least);
  if (most != least)
    expected += most == anyRank ? " or more" : fmt::format(" to {}", most);
  return mismatch(infer, param, expected);
}

LogicalResult checkShape(TypeInference &infer, StringRef param,
                         ArrayRef<int64_t> expected) {
  Value value = argumentOf(infer, param);
  if (!value || mayEqual(shapeOf(value), expected))
    return success();
  return mismatch(infer, param, "shape " + spellShape(expected));
}

LogicalResult checkAtLeast(TypeInference &infer, StringRef param,
                           int64_t least) {
  for (int64_t value :
       matchPartialInts(argumentOf(infer, param)).value_or(Extents()))
    if (isKnown(value) && value < least)
      return infer.error("{} holds {}; expected {} or more", param, value,
                         least);
  return success();
}

LogicalResult checkChoice(TypeInference &infer, StringRef param,
                          ArrayRef<StringRef> choices) {
  std::optional<StringRef> value = matchString(argumentOf(infer, param));
  if (!value || llvm::is_contained(choices, *value))
    return success();
  return infer.error("{} is \"{}\"; expected {}{}", param, *value,
                     choices.size() > 1 ? "one of " : "",
                     fmt::join(choices, ", "));
}

LogicalResult checkAxis(TypeInference &infer, std::optional<int64_t> axis,
                        Value tensor, int64_t added) {
  int64_t rank = rankOf(tensor) + added;
  if (!axis || (-rank <= *axis && *axis < rank))
    return success();
  return infer.error(
      "axis {} is out of range for {}; expected {}", *axis, describe(tensor),
      rank ? fmt::format("{} to {}", -rank, rank - 1) : "rank 1 or more");
}

LogicalResult checkAxes(TypeInference &infer,
                        const std::optional<Extents> &axes, Value tensor,
                        int64_t added) {
  if (!axes)
    return success();
  int64_t rank = rankOf(tensor) + added;
  SmallVector<bool> seen(rank);
  for (int64_t axis : *axes) {
    MIL_CHECK(checkAxis(infer, axis, tensor, added));
    if (std::exchange(seen[positiveAxis(axis, rank)], true))
      return infer.error("axis {} repeats in {}; expected distinct axes", axis,
                         spellShape(*axes));
  }
  return success();
}

FailureOr<Type> namedElementType(TypeInference &infer, StringRef param,
                                 ArrayRef<StringRef> choices, DType fallback) {
  MLIRContext *context = infer.getOp()->getContext();
  Value value = argumentOf(infer, param);
  if (!value)
    return toElementType(context, fallback);
  std::optional<StringRef> name = matchString(value);
  if (!name)
    return mismatch(infer, param, "a string that is written in the program");
  MIL_CHECK(checkChoice(infer, param, choices));
  return toElementType(context, *parseDType(*name));
}

Type boundElementType(const TypeInference &infer, ArrayRef<StringRef> params,
                      DType fallback) {
  for (StringRef param : params)
    if (Value value = argumentOf(infer, param))
      return elementTypeOf(value);
  return toElementType(infer.getOp()->getContext(), fallback);
}

bool mayEqual(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  return succeeded(verifyCompatibleShape(a, b));
}

int64_t divideExtent(int64_t extent, int64_t divisor) {
  return isKnown(extent) && isKnown(divisor) ? extent / divisor : dynamicExtent;
}

bool mayDivide(int64_t divisor, int64_t extent) {
  return !isKnown(divisor) ||
         (divisor > 0 && (!isKnown(extent) || extent % divisor == 0));
}

Type joinTypes(Type a, Type b) {
  if (a == b)
    return a;
  if (isa<ListType>(a) && isa<ListType>(b)) {
    Type element = joinTypes(cast<ListType>(a).getElementType(),
                             cast<ListType>(b).getElementType());
    return element ? ListType::get(a.getContext(), element, dynamicExtent)
                   : Type();
  }
  auto left = dyn_cast<RankedTensorType>(a);
  auto right = dyn_cast<RankedTensorType>(b);
  if (!left || !right || left.getElementType() != right.getElementType() ||
      !mayEqual(left.getShape(), right.getShape()))
    return {};
  Extents shape(left.getShape());
  for (auto [extent, other] : llvm::zip(shape, right.getShape()))
    if (extent != other)
      extent = dynamicExtent;
  return left.clone(shape);
}

LogicalResult inferLikeX(TypeInference &infer) {
  return infer.result(argumentOf(infer, "x").getType());
}

LogicalResult inferFromShapeParam(TypeInference &infer, Type elementType) {
  MIL_CHECK(checkRank(infer, "shape", 1));
  MIL_CHECK(checkAtLeast(infer, "shape", 0));
  std::optional<Extents> shape = matchPartialInts(argumentOf(infer, "shape"));
  return shape ? infer.result(*shape, elementType)
               : infer.declaredResults(elementType);
}

LogicalResult inferWindowed(TypeInference &infer, int64_t channels) {
  Value x = argumentOf(infer, "x");
  absl::StatusOr<Window> window = resolveWindow(infer.getOp(), shapeOf(x));
  MIL_CHECK(checkStatus(infer, window.status()));
  Extents shape = {shapeOf(x)[0], channels};
  for (const WindowAxis &axis : window->axes)
    shape.push_back(axis.output);
  return infer.result(shape, elementTypeOf(x));
}

LogicalResult checkAffineParams(TypeInference &infer, Value data) {
  Value axisValue = argumentOf(infer, "axis");
  std::optional<int64_t> axis = matchInt(axisValue);
  MIL_CHECK(checkAxis(infer, axis, data));
  for (StringRef param : {"scale", "zero_point"}) {
    MIL_CHECK(checkRank(infer, param, 0, 1));
    Value value = argumentOf(infer, param);
    if (!value || rankOf(value) == 0)
      continue;
    if (!axisValue)
      return mismatch(infer, param, "a scalar, since there is no axis");
    if (axis)
      MIL_CHECK(checkShape(infer, param,
                           shapeOf(data)[positiveAxis(*axis, rankOf(data))]));
  }
  return success();
}

} // namespace mil
