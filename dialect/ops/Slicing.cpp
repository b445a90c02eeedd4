//===- Slicing.cpp - Parts and borders of tensors -------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"
#include "lib/support/Sum.h"

#define GET_OP_CLASSES
#include "dialect/ops/Slicing.cpp.inc"

using namespace mlir;

namespace mil {

static FailureOr<Extents> checkSlice(TypeInference &infer) {
  for (StringRef param : {"begin", "end", "size"})
    MIL_CHECK(checkShape(infer, param, rankOf(argumentOf(infer, "x"))));
  absl::StatusOr<Slice> slice = resolveSlice(infer.getOp());
  MIL_CHECK(checkStatus(infer, slice.status()));
  return slicedShape(*slice);
}

static LogicalResult inferSlice(TypeInference &infer) {
  FailureOr<Extents> shape = checkSlice(infer);
  MIL_CHECK(shape);
  return infer.result(*shape, elementTypeOf(argumentOf(infer, "x")));
}

MIL_INFER_WITH(SliceByIndexOp, inferSlice)
MIL_INFER_WITH(SliceBySizeOp, inferSlice)

LogicalResult SliceUpdateOp::inferTypes(TypeInference &infer) {
  FailureOr<Extents> shape = checkSlice(infer);
  MIL_CHECK(shape);
  MIL_CHECK(checkShape(infer, "update", *shape));
  return inferLikeX(infer);
}

LogicalResult SlidingWindowsOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkAxis(infer, getAxisValue(), getX()));
  MIL_CHECK(checkAtLeast(infer, "size", 1));
  MIL_CHECK(checkAtLeast(infer, "stride", 1));
  std::optional<int64_t> size = getSizeValue();
  if (!getAxisValue() || !size)
    return infer.declaredResults();
  int64_t axis = positiveAxis(*getAxisValue(), rankOf(getX()));
  Extents shape(shapeOf(getX()));
  int64_t room = addExtents(shape[axis], -*size);
  if (isNegative(room))
    return infer.error(
        "size is {}; expected at most {}, the extent of the axis", *size,
        shape[axis]);
  shape[axis] = addExtents(
      divideExtent(room, getStrideValue().value_or(dynamicExtent)), 1);
  shape.insert(shape.begin() + axis + 1, *size);
  return infer.result(shape, elementTypeOf(getX()));
}

/// The extents of the parts that `op` cuts `extent` into.
static FailureOr<Extents> partSizes(SplitOp op, TypeInference &infer,
                                    int64_t extent) {
  std::optional<int64_t> count = op.getNumSplitsValue();
  if (std::optional<Extents> sizes = op.getSplitSizesValue()) {
    if (sizes->empty())
      return infer.error("split_sizes is empty; expected at least one part");
    if (count && *count != std::ssize(*sizes))
      return infer.error(
          "split_sizes is {}; expected {} elements, as num_splits says",
          spellShape(*sizes), *count);
    if (!mayEqual(sumOf(*sizes), extent))
      return infer.error("split_sizes is {}; expected a sum of {}",
                         spellShape(*sizes), extent);
    return *sizes;
  }
  int64_t declared = op->getNumResults();
  if (op.getSplitSizes() || !count)
    return Extents(declared, dynamicExtent);
  if (!mayDivide(*count, extent))
    return infer.error("num_splits is {}; expected a divisor of {}", *count,
                       extent);
  // An op that is still being built has no results, but a sane count.
  if (declared ? *count != declared : *count > UINT16_MAX)
    return infer.error("has {} results; expected {}", declared, *count);
  return Extents(*count, divideExtent(extent, *count));
}

LogicalResult SplitOp::inferTypes(TypeInference &infer) {
  if (!getNumSplits() && !getSplitSizes())
    return mismatch(infer, "num_splits", "it or split_sizes");
  MIL_CHECK(checkAxis(infer, getAxisValue(), getX()));
  MIL_CHECK(checkAtLeast(infer, "num_splits", 1));
  MIL_CHECK(checkAtLeast(infer, "split_sizes", 0));
  if (!getAxisValue())
    return infer.declaredResults();
  Extents shape(shapeOf(getX()));
  int64_t &extent = shape[positiveAxis(*getAxisValue(), rankOf(getX()))];
  FailureOr<Extents> sizes = partSizes(*this, infer, extent);
  MIL_CHECK(sizes);
  for (int64_t size : *sizes) {
    extent = size;
    MIL_CHECK(infer.result(shape, elementTypeOf(getX())));
  }
  return success();
}

LogicalResult PadOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "pad", 1));
  MIL_CHECK(checkAtLeast(infer, "pad", 0));
  MIL_CHECK(checkChoice(infer, "mode", {"constant", "reflect", "replicate"}));
  Extents shape(shapeOf(getX()));
  int64_t most = 2 * rankOf(getX());
  int64_t count = eitherExtent(shapeOf(getPad())[0], most);
  if (count % 2 != 0 || count > most)
    return mismatch(
        infer, "pad",
        fmt::format("an even number of elements, at most {}", most));
  Extents pad =
      matchPartialInts(getPad()).value_or(Extents(count, dynamicExtent));
  for (auto [index, extent] :
       llvm::enumerate(MutableArrayRef(shape).take_back(count / 2))) {
    int64_t before = pad[2 * index];
    int64_t after = pad[2 * index + 1];
    int64_t widest = std::max(before, after);
    if (getModeValue() == "reflect" && isKnown(extent) && widest > 0 &&
        widest >= extent)
      return infer.error(
          "reflects {} elements of an axis of {}; expected fewer", widest,
          extent);
    extent = addExtents(extent, addExtents(before, after));
  }
  return infer.result(shape, elementTypeOf(getX()));
}

LogicalResult CropOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, anyRank));
  Extents shape(shapeOf(getX()));
  const StringRef params[] = {"crop_height", "crop_width"};
  for (auto [param, extent] :
       llvm::zip(params, MutableArrayRef(shape).take_back(2))) {
    MIL_CHECK(checkShape(infer, param, 2));
    MIL_CHECK(checkAtLeast(infer, param, 0));
    std::optional<Extents> crop = matchInts(argumentOf(infer, param));
    int64_t rest =
        crop ? shrinkExtent(extent, (*crop)[0], (*crop)[1]) : dynamicExtent;
    if (isNegative(rest))
      return infer.error("{} is {}; expected a sum of at most {}", param,
                         spellShape(*crop), extent);
    extent = rest;
  }
  return infer.result(shape, elementTypeOf(getX()));
}

void registerSlicingOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Slicing.cpp.inc"
      >(dialect);
}

} // namespace mil
