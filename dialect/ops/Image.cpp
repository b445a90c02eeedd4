//===- Image.cpp - Resizing and sampling ----------------------------------===//

#include "dialect/ops/Checks.h"
#include "dialect/ops/Families.h"

#include <cmath>

#define GET_OP_CLASSES
#include "dialect/ops/Image.cpp.inc"

using namespace mlir;

namespace mil {

static LogicalResult checkSamplingMode(TypeInference &infer) {
  return checkChoice(infer, "sampling_mode",
                     {"DEFAULT", "UNALIGN_CORNERS", "STRICT_ALIGN_CORNERS",
                      "ALIGN_CORNERS", "OFFSET_CORNERS"});
}

static LogicalResult checkSampler(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 4));
  MIL_CHECK(checkChoice(infer, "sampling_mode", {"bilinear", "nearest"}));
  MIL_CHECK(checkChoice(infer, "padding_mode",
                        {"constant", "border", "reflection", "symmetric"}));
  return checkChoice(infer, "coordinates_mode",
                     {"unnormalized", "normalized_minus_one_to_one",
                      "normalized_zero_to_one"});
}

/// The result is `leading`, then the extents in two parameters, 1 by default.
static LogicalResult inferTarget(TypeInference &infer,
                                 ArrayRef<int64_t> leading, StringRef height,
                                 StringRef width) {
  Extents shape(leading);
  for (StringRef param : {height, width}) {
    MIL_CHECK(checkAtLeast(infer, param, 1));
    Value value = argumentOf(infer, param);
    shape.push_back(value ? matchInt(value).value_or(dynamicExtent) : 1);
  }
  return infer.result(shape, elementTypeOf(argumentOf(infer, "x")));
}

LogicalResult AffineOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkSampler(infer));
  if (!mayEqual(shapeOf(getTransformMatrix()), {1, 6}))
    MIL_CHECK(checkShape(infer, "transform_matrix", {shapeOf(getX())[0], 6}));
  return inferTarget(infer, shapeOf(getX()).take_front(2), "output_height",
                     "output_width");
}

LogicalResult ResampleOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkSampler(infer));
  ArrayRef<int64_t> x = shapeOf(getX());
  MIL_CHECK(checkShape(infer, "coordinates",
                       {x[0], dynamicExtent, dynamicExtent, 2}));
  ArrayRef<int64_t> points = shapeOf(getCoordinates());
  return infer.result({x[0], x[1], points[1], points[2]},
                      elementTypeOf(getX()));
}

LogicalResult CropResizeOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 4));
  MIL_CHECK(checkSamplingMode(infer));
  MIL_CHECK(
      checkChoice(infer, "box_coordinate_mode",
                  {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST",
                   "CENTER_SIZE_HEIGHT_FIRST", "CENTER_SIZE_WIDTH_FIRST"}));
  ArrayRef<int64_t> x = shapeOf(getX());
  if (opsetOf(*this) >= Opset::ios17) {
    if (!getBoxes())
      return mismatch(infer, "boxes", "shape [?, 4]");
    MIL_CHECK(checkShape(infer, "boxes", {dynamicExtent, 4}));
    int64_t count = shapeOf(getBoxes())[0];
    MIL_CHECK(checkShape(infer, "box_indices", count));
    return inferTarget(infer, {count, x[1]}, "target_height", "target_width");
  }
  auto hasFields = [&](int64_t fields) {
    return getRoi() &&
           mayEqual(shapeOf(getRoi()), {dynamicExtent, 1, fields, 1, 1});
  };
  if (!hasFields(4) && !hasFields(5))
    return mismatch(infer, "roi", "shape [?, 1, 4, 1, 1] or [?, 1, 5, 1, 1]");
  // A box that names its image gives one crop, but converters declare one for
  // each image.
  int64_t images = hasFields(5) && x[0] != 1 ? dynamicExtent : x[0];
  return inferTarget(infer, {shapeOf(getRoi())[0], images, x[1]},
                     "target_height", "target_width");
}

LogicalResult ResizeOp::inferTypes(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "shape", 1));
  MIL_CHECK(checkAtLeast(infer, "shape", 0));
  MIL_CHECK(
      checkChoice(infer, "interpolation_mode", {"LINEAR", "NEAREST_NEIGHBOR"}));
  MIL_CHECK(checkSamplingMode(infer));
  int64_t rank = rankOf(getX());
  int64_t given = eitherExtent(shapeOf(getShape())[0], rank);
  std::optional<int64_t> resized = getResizedDimsValue();
  if (!resized)
    return infer.declaredResults();
  if (given < *resized || given > rank)
    return mismatch(infer, "shape",
                    fmt::format("{} to {} elements", *resized, rank));
  Extents target =
      matchPartialInts(getShape()).value_or(Extents(given, dynamicExtent));
  Extents shape(shapeOf(getX()));
  for (auto [extent, wanted] :
       llvm::zip(MutableArrayRef(shape).take_back(*resized),
                 ArrayRef(target).take_back(*resized)))
    if (wanted != 0)
      extent = wanted;
  return infer.result(shape, elementTypeOf(getX()));
}

static LogicalResult inferResize2d(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, anyRank));
  MIL_CHECK(checkSamplingMode(infer));
  return inferTarget(infer, shapeOf(argumentOf(infer, "x")).drop_back(2),
                     "target_size_height", "target_size_width");
}

MIL_INFER_WITH(ResizeBilinearOp, inferResize2d)
MIL_INFER_WITH(ResizeNearestNeighborOp, inferResize2d)

static LogicalResult inferUpsample(TypeInference &infer) {
  MIL_CHECK(checkRank(infer, "x", 3, anyRank));
  Value x = argumentOf(infer, "x");
  Extents shape(shapeOf(x));
  const StringRef params[] = {"scale_factor_height", "scale_factor_width"};
  for (auto [param, extent] :
       llvm::zip(params, MutableArrayRef(shape).take_back(2))) {
    Value value = argumentOf(infer, param);
    std::optional<double> factor = value ? matchFloat(value) : 1.0;
    if (factor && !(*factor > 0 && std::isfinite(*factor)))
      return infer.error("{} is {}; expected a finite number above 0", param,
                         *factor);
    // Converters multiply in fp32 or in fp64. Where that matters, either will
    // do.
    int64_t scaled = factor ? scaleExtent(extent, *factor) : dynamicExtent;
    bool certain = isKnown(scaled) &&
                   static_cast<double>(scaled) ==
                       std::floor(static_cast<double>(extent) * *factor);
    extent = certain ? scaled : dynamicExtent;
  }
  return infer.result(shape, elementTypeOf(x));
}

MIL_INFER_WITH(UpsampleBilinearOp, inferUpsample)
MIL_INFER_WITH(UpsampleNearestNeighborOp, inferUpsample)

void registerImageOps(MILDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialect/ops/Image.cpp.inc"
      >(dialect);
}

} // namespace mil
