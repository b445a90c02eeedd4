//===- Blocks.cpp - Moves between space and depth -------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#define GET_OP_CLASSES
#include "dialect/ops/Blocks.cpp.inc"

using namespace mlir;

namespace mil {

static LogicalResult checkDivides(TypeInference &infer, int64_t divisor,
                                  int64_t extent, StringRef what) {
  if (mayDivide(divisor, extent))
    return success();
  return infer.error("the {} is {}; expected a multiple of {}", what, extent,
                     divisor);
}

static FailureOr<int64_t> readBlockSize(TypeInference &infer, StringRef param) {
  MIL_CHECK(checkRank(infer, "x", 4));
  MIL_CHECK(checkAtLeast(infer, param, 1));
  return matchInt(argumentOf(infer, param)).value_or(dynamicExtent);
}

/// Moves a factor of `rows * columns` from the image to `axis`, after padding.
static LogicalResult inferFromSpace(TypeInference &infer, int axis,
                                    int64_t rows, int64_t columns,
                                    ArrayRef<int64_t> pads = {0, 0, 0, 0}) {
  Value x = argumentOf(infer, "x");
  Extents shape(shapeOf(x));
  int64_t height = addExtents(shape[2], pads[0] + pads[1]);
  int64_t width = addExtents(shape[3], pads[2] + pads[3]);
  MIL_CHECK(checkDivides(infer, rows, height, "height"));
  MIL_CHECK(checkDivides(infer, columns, width, "width"));
  shape[axis] = productOf({shape[axis], rows, columns});
  shape[2] = divideExtent(height, rows);
  shape[3] = divideExtent(width, columns);
  return infer.result(shape, elementTypeOf(x));
}

/// Moves a factor of `rows * columns` from `axis` to the image, and crops that.
static LogicalResult inferToSpace(TypeInference &infer, int axis, int64_t rows,
                                  int64_t columns,
                                  ArrayRef<int64_t> crops = {0, 0, 0, 0}) {
  Value x = argumentOf(infer, "x");
  Extents shape(shapeOf(x));
  int64_t block = multiplyExtents(rows, columns);
  MIL_CHECK(checkDivides(infer, block, shape[axis],
                         axis == 0 ? "batch size" : "number of channels"));
  shape[axis] = divideExtent(shape[axis], block);
  shape[2] = shrinkExtent(multiplyExtents(shape[2], rows), crops[0], crops[1]);
  shape[3] =
      shrinkExtent(multiplyExtents(shape[3], columns), crops[2], crops[3]);
  if (llvm::any_of(shape, isNegative))
    return infer.error("crops {} leave {}; expected them to fit",
                       spellShape(crops), spellShape(shape));
  return infer.result(shape, elementTypeOf(x));
}

static LogicalResult inferDepthToSpace(TypeInference &infer, StringRef param) {
  FailureOr<int64_t> size = readBlockSize(infer, param);
  MIL_CHECK(size);
  return inferToSpace(infer, /*axis=*/1, *size, *size);
}

static LogicalResult inferSpaceToDepth(TypeInference &infer, StringRef param) {
  FailureOr<int64_t> size = readBlockSize(infer, param);
  MIL_CHECK(size);
  return inferFromSpace(infer, /*axis=*/1, *size, *size);
}

LogicalResult DepthToSpaceOp::inferTypes(TypeInference &infer) {
  return inferDepthToSpace(infer, "block_size");
}

LogicalResult PixelShuffleOp::inferTypes(TypeInference &infer) {
  return inferDepthToSpace(infer, "upscale_factor");
}

LogicalResult SpaceToDepthOp::inferTypes(TypeInference &infer) {
  return inferSpaceToDepth(infer, "block_size");
}

LogicalResult PixelUnshuffleOp::inferTypes(TypeInference &infer) {
  return inferSpaceToDepth(infer, "downscale_factor");
}

/// `move` is one of the two rules above, and `borders` its pads or crops.
static LogicalResult inferBatchMove(TypeInference &infer, StringRef borders,
                                    decltype(inferToSpace) move) {
  MIL_CHECK(checkRank(infer, "x", 4));
  MIL_CHECK(checkShape(infer, "block_shape", 2));
  MIL_CHECK(checkAtLeast(infer, "block_shape", 1));
  MIL_CHECK(checkShape(infer, borders, {2, 2}));
  MIL_CHECK(checkAtLeast(infer, borders, 0));
  std::optional<Extents> block = matchInts(argumentOf(infer, "block_shape"));
  std::optional<Extents> widths = matchInts(argumentOf(infer, borders));
  if (!block || !widths)
    return infer.declaredResults();
  return move(infer, /*axis=*/0, (*block)[0], (*block)[1], *widths);
}

LogicalResult SpaceToBatchOp::inferTypes(TypeInference &infer) {
  return inferBatchMove(infer, "paddings", inferFromSpace);
}

LogicalResult BatchToSpaceOp::inferTypes(TypeInference &infer) {
  return inferBatchMove(infer, "crops", inferToSpace);
}

void registerBlocksOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Blocks.cpp.inc"
      >(dialect);
}

} // namespace mil
