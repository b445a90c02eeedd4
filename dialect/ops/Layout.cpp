//===- Layout.cpp - Ops that rearrange elements ---------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Layout.cpp.inc"

using namespace mlir;

namespace mil {

/// The shape that all `values` have, apart from `freeAxis`.
static FailureOr<Extents> commonShape(TypeInference &infer, ValueRange values,
                                      std::optional<int64_t> freeAxis = {}) {
  Extents shape(shapeOf(values.front()));
  for (Value value : values) {
    if (freeAxis)
      shape[*freeAxis] = dynamicExtent;
    if (!mayEqual(shapeOf(value), shape))
      return infer.error("a value is {}; expected shape {}", describe(value),
                         spellShape(shape));
    for (auto [extent, other] : llvm::zip(shape, shapeOf(value)))
      extent = eitherExtent(extent, other);
  }
  return shape;
}

LogicalResult ConcatOp::inferTypes(TypeInference &infer) {
  Value first = getValues().front();
  if (rankOf(first) == 0) {
    MIL_CHECK(checkAxis(infer, getAxisValue(), first, 1));
    MIL_CHECK(commonShape(infer, getValues()));
    return infer.result(std::ssize(getValues()), elementTypeOf(first));
  }
  std::optional<int64_t> axis = getAxisValue();
  MIL_CHECK(checkAxis(infer, axis, first));
  if (!axis)
    return infer.declaredResults();
  axis = positiveAxis(*axis, rankOf(first));
  FailureOr<Extents> shape = commonShape(
      infer, getValues(), getInterleaveValue() == true ? std::nullopt : axis);
  MIL_CHECK(shape);
  int64_t &total = (*shape)[*axis] = 0;
  for (Value value : getValues())
    total = addExtents(total, shapeOf(value)[*axis]);
  return infer.result(*shape, elementTypeOf(first));
}

LogicalResult StackOp::inferTypes(TypeInference &infer) {
  Value first = getValues().front();
  FailureOr<Extents> shape = commonShape(infer, getValues());
  MIL_CHECK(shape);
  std::optional<int64_t> axis = getAxisValue();
  MIL_CHECK(checkAxis(infer, axis, first, 1));
  if (!axis)
    return infer.declaredResults();
  shape->insert(shape->begin() + positiveAxis(*axis, rankOf(first) + 1),
                std::ssize(getValues()));
  return infer.result(*shape, elementTypeOf(first));
}

LogicalResult ExpandDimsOp::inferTypes(TypeInference &infer) {
  std::optional<Extents> axes = getAxesValue();
  if (!axes)
    return infer.declaredResults();
  MIL_CHECK(checkAxes(infer, axes, getX(), std::ssize(*axes)));
  Extents shape(shapeOf(getX()));
  for (int64_t axis : sortedAxes(axes, rankOf(getX()) + std::ssize(*axes)))
    shape.insert(shape.begin() + axis, 1);
  return infer.result(shape, elementTypeOf(getX()));
}

LogicalResult SqueezeOp::inferTypes(TypeInference &infer) {
  std::optional<Extents> axes = getAxesValue();
  if (getAxes() && !axes)
    return infer.declaredResults();
  MIL_CHECK(checkAxes(infer, axes, getX()));
  ArrayRef<int64_t> shape = shapeOf(getX());
  Extents dropped = sortedAxes(axes, rankOf(getX()));
  llvm::erase_if(dropped,
                 [&](int64_t axis) { return !mayEqual(shape[axis], 1); });
  // Converters differ on whether a flexible axis goes, so the declared rank
  // says.
  auto declared = (*this)->getNumResults()
                      ? dyn_cast<RankedTensorType>(getResult().getType())
                      : RankedTensorType();
  bool dropsFlexible = declared
                           ? declared.getRank() + dropped.size() == shape.size()
                           : axes.has_value();
  if (!dropsFlexible)
    llvm::erase_if(dropped, [&](int64_t axis) { return shape[axis] != 1; });
  return infer.result(reducedShape(shape, dropped, /*keepDims=*/false),
                      elementTypeOf(getX()));
}

LogicalResult Flatten2dOp::inferTypes(TypeInference &infer) {
  ArrayRef<int64_t> shape = shapeOf(getX());
  int64_t rank = rankOf(getX());
  std::optional<int64_t> axis = getAxisValue();
  if (!axis)
    return infer.declaredResults();
  if (std::abs(*axis) > rank)
    return infer.error("axis {} is out of range for {}; expected {} to {}",
                       *axis, describe(getX()), -rank, rank);
  int64_t cut = positiveAxis(*axis, rank);
  return infer.result(
      {productOf(shape.take_front(cut)), productOf(shape.drop_front(cut))},
      elementTypeOf(getX()));
}

LogicalResult ReshapeOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "shape", 1));
  std::optional<Extents> requested = matchPartialInts(getShape());
  if (!requested)
    return infer.declaredResults();
  absl::StatusOr<Extents> shape =
      resolveReshape(shapeOf(getX()), *requested, opsetOf(*this));
  MIL_CHECK(checkStatus(infer, shape.status()));
  return infer.result(*shape, elementTypeOf(getX()));
}

LogicalResult ReshapeLikeOp::inferTypes(TypeInference &infer) {
  size_t count = getRefTensors().size();
  if (getBegins().size() != count || getEnds().size() != count ||
      getEndMasks().size() != count)
    return infer.error("has {} begins, {} ends and {} end_masks; expected one "
                       "for each of the {} ref_tensors",
                       getBegins().size(), getEnds().size(),
                       getEndMasks().size(), count);
  Extents shape;
  for (auto [reference, beginValue, endValue, maskValue] :
       llvm::zip(getRefTensors(), getBegins(), getEnds(), getEndMasks())) {
    std::optional<int64_t> begin = matchInt(beginValue);
    std::optional<int64_t> end = matchInt(endValue);
    std::optional<bool> toEnd = matchBool(maskValue);
    if (!begin || !end || !toEnd)
      return infer.error(
          "the bounds for {} are not single values; expected scalars",
          describe(reference));
    SliceAxis axes = resolvePythonSlice(rankOf(reference), begin,
                                        *toEnd ? std::nullopt : end, 1);
    llvm::append_range(shape, shapeOf(reference).slice(axes.begin, axes.size));
  }
  if (!mayEqual(productOf(shape), productOf(shapeOf(getX()))))
    return mismatch(infer, "x", "as many elements as " + spellShape(shape));
  return infer.result(shape, elementTypeOf(getX()));
}

LogicalResult ReverseOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAxes(infer, getAxesValue(), getX()));
  return inferLikeX(infer);
}

LogicalResult ReverseSequenceOp::inferTypes(TypeInference &infer) {
  std::optional<int64_t> batchAxis = getBatchAxisValue();
  MIL_CHECK(checkAxis(infer, getSeqAxisValue(), getX()));
  MIL_CHECK(checkAxis(infer, batchAxis, getX()));
  if (batchAxis)
    MIL_CHECK(
        checkShape(infer, "lengths",
                   shapeOf(getX())[positiveAxis(*batchAxis, rankOf(getX()))]));
  return inferLikeX(infer);
}

LogicalResult TileOp::inferTypes(TypeInference &infer) {
  Extents shape(shapeOf(getX()));
  MIL_CHECK(checkShape(infer, "reps", rankOf(getX())));
  MIL_CHECK(checkAtLeast(infer, "reps", 1));
  Extents reps = matchPartialInts(getReps()).value_or(
      Extents(shape.size(), dynamicExtent));
  for (auto [extent, count] : llvm::zip(shape, reps))
    extent = multiplyExtents(extent, count);
  return infer.result(shape, elementTypeOf(getX()));
}

LogicalResult TransposeOp::inferTypes(TypeInference &infer) {
  int64_t rank = rankOf(getX());
  MIL_CHECK(checkShape(infer, "perm", rank));
  std::optional<Extents> perm = getPermValue();
  MIL_CHECK(checkAxes(infer, perm, getX()));
  Extents shape(rank, dynamicExtent);
  if (perm)
    for (auto [extent, axis] : llvm::zip(shape, *perm))
      extent = shapeOf(getX())[positiveAxis(axis, rank)];
  return infer.result(shape, elementTypeOf(getX()));
}

void registerLayoutOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Layout.cpp.inc"
      >(dialect);
}

} // namespace mil
