//===- Sampling.cpp - Reading images at computed points -------------------===//

#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {

/// Rounds to the nearest whole number, with ties away from zero.
static Scalar roundAway(Scalar x) {
  Scalar below = floor(x), fraction = x - below;
  return select((fraction > 0.5) | ((fraction == 0.5) & (x > 0)), below + 1,
                below);
}

namespace {

/// Reads [N, C, H, W] images between and beyond their pixels.
struct Sampler {
  Scalar sample(Scalar image, Scalar channel, Scalar y, Scalar x) const {
    auto pixel = [&](const Place &row, const Place &column) {
      return select(row.inside & column.inside,
                    b.load(images, {image, channel, row.index, column.index}),
                    outside);
    };
    if (nearest)
      return pixel(place(roundAway(y), 2), place(roundAway(x), 3));
    Scalar top = floor(y), left = floor(x);
    Place first = place(left, 3), second = place(left + 1, 3);
    auto line = [&](const Place &row) {
      return blend(pixel(row, first), pixel(row, second), x - left);
    };
    return blend(line(place(top, 2)), line(place(top + 1, 2)), y - top);
  }

  struct Place {
    Scalar index, inside;
  };

  /// The pixel that stands for a whole coordinate along `axis`.
  Place place(Scalar coordinate, int64_t axis) const {
    Scalar extent = images.shape[axis];
    Scalar index = b.toIndex(b.convert(coordinate, b.getI32Type()));
    if (padding == "constant" || padding == "border")
      return {clamp(index, 0, extent - 1),
              padding == "border" ? true : inRange(index, extent)};
    int64_t edge = padding == "symmetric";
    Scalar period = max(2 * (extent - (1 - edge)), 1);
    index = wrapIndex(index % period, period);
    return {select(index < extent, index, period - edge - index), true};
  }

  Lowerer &b;
  Array images;
  bool nearest;
  StringRef padding;
  double outside;
};

/// The range that `resample` and `affine` give coordinates in.
struct CoordinateRange {
  template <typename Op>
  explicit CoordinateRange(Op op)
      : mode(*op.getCoordinatesModeValue()),
        alignsCorners(*op.getAlignCornersValue()) {}

  Scalar toPixels(Scalar coordinate, Scalar extent) const {
    if (mode == "unnormalized")
      return coordinate;
    Scalar unit =
        mode == "normalized_zero_to_one" ? coordinate : (coordinate + 1) / 2;
    return alignsCorners ? unit * (extent - 1) : unit * extent - 0.5;
  }

  Scalar fromPixels(Scalar pixel, int64_t extent) const {
    if (mode == "unnormalized")
      return pixel;
    Scalar unit = alignsCorners && extent > 1 ? pixel / (extent - 1)
                                              : (pixel + 0.5) / extent;
    return mode == "normalized_zero_to_one" ? unit : 2 * unit - 1;
  }

  StringRef mode;
  bool alignsCorners;
};

} // namespace

static Array nonEmptyImages(Lowerer &b, Value operand) {
  Array x = b.in(operand);
  b.require((x.shape[2] > 0) & (x.shape[3] > 0), "the images have no pixels");
  return x;
}

/// `pointOf` gives the (x, y) that an output pixel reads.
template <typename Op>
static Array
warp(Lowerer &b, Op op, Scalar height, Scalar width, ArrayRef<Access> inputs,
     function_ref<std::pair<Scalar, Scalar>(ArrayRef<Scalar>)> pointOf) {
  Array x = nonEmptyImages(b, op.getX());
  Sampler sampler{b, x, *op.getSamplingModeValue() == "nearest",
                  *op.getPaddingModeValue(), *op.getPaddingValueValue()};
  CoordinateRange range(op);
  return b.generate({x.shape[0], x.shape[1], height, width}, x.type, inputs,
                    [&](ArrayRef<Scalar> in) {
                      auto [across, down] = pointOf(in);
                      return sampler.sample(
                          b.index(0), b.index(1),
                          range.toPixels(b.toFloat(down), x.shape[2]),
                          range.toPixels(b.toFloat(across), x.shape[3]));
                    });
}

/// Reads each of the `count` fields along the last axis of `table`.
static SmallVector<Access, 4> fieldsOf(Lowerer &b, const Array &table,
                                       const Subscripts &row, int64_t count) {
  b.agree(table.extent(-1), count,
          "the last extent of an operand and the one that the op needs");
  SmallVector<Access, 4> fields(count, {table, row});
  for (auto [position, field] : llvm::enumerate(fields))
    field.subscripts.push_back(
        b.getAffineConstantExpr(static_cast<int64_t>(position)));
  return fields;
}

static Array lowerResample(Lowerer &b, ResampleOp op) {
  Array points = b.in(op.getCoordinates());
  b.agree(points.shape[0], b.in(op.getX()).shape[0],
          "the batch extents of 'x' and 'coordinates'");
  return warp(b, op, points.shape[1], points.shape[2],
              fieldsOf(b, points, {b.loop(0), b.loop(2), b.loop(3)}, 2),
              [](ArrayRef<Scalar> in) { return std::pair(in[0], in[1]); });
}

static Array lowerAffine(Lowerer &b, AffineOp op) {
  Access matrices =
      b.broadcast(b.in(op.getTransformMatrix()), b.in(op.getX()).shape[0], 1);
  int64_t height = *op.getOutputHeightValue(),
          width = *op.getOutputWidthValue();
  CoordinateRange range(op);
  return warp(b, op, height, width,
              fieldsOf(b, matrices.array, matrices.subscripts, 6),
              [&](ArrayRef<Scalar> m) {
                Scalar y = range.fromPixels(b.toFloat(b.index(2)), height),
                       x = range.fromPixels(b.toFloat(b.index(3)), width);
                return std::pair(m[0] * x + m[1] * y + m[2],
                                 m[3] * x + m[4] * y + m[5]);
              });
}

/// For each box, where its outputs lie along the height (axis 0) or the width
/// of the image. A box may run backwards.
static Array boxPositions(Lowerer &b, CropResizeOp op, const Array &boxes,
                          int64_t axis, Scalar extent, int64_t count) {
  StringRef layout = *op.getBoxCoordinateModeValue();
  int64_t field = layout.ends_with("WIDTH_FIRST") ? 1 - axis : axis;
  return b.generate(
      {boxes.shape[0], count}, b.getF32Type(),
      fieldsOf(b, boxes, b.loops(1), 4), [&](ArrayRef<Scalar> box) {
        Scalar start = b.toFloat(box[field]),
               length = b.toFloat(box[field + 2]);
        if (layout.starts_with("CENTER_SIZE"))
          start = start - length / 2;
        else
          length = length - start;
        Scalar scale = *op.getSpatialScaleValue() *
                       (*op.getNormalizedCoordinatesValue() ? extent - 1 : 1);
        length = length * scale;
        Scalar offset = samplePosition(b, *op.getSamplingModeValue(),
                                       b.index(1), count, abs(length));
        return start * scale + select(length < 0, -offset, offset);
      });
}

static Array lowerCropResize(Lowerer &b, CropResizeOp op) {
  Array x = nonEmptyImages(b, op.getX());
  Array boxes = b.in(op.getBoxes()), images = b.in(op.getBoxIndices());
  bool everyImage = false;
  if (Array roi = b.in(op.getRoi())) {
    int64_t fields = roi.shape[2].known().value_or(0);
    b.require(fields == 4 || fields == 5,
              "axis 2 of 'roi' needs a static extent of 4 or 5");
    b.agree(roi.size(), roi.shape[0] * fields,
            "the size of 'roi' and that of its boxes");
    roi = b.reshape(roi, {roi.shape[0], fields});
    boxes = b.slice(roi, 1, {fields - 4, 4});
    everyImage = fields == 4;
    images = everyImage ? Array()
                        : b.convert(b.slice(roi, 1, {0, 1}), b.getI32Type());
  }
  Scalar count = boxes.shape[0];
  if (images) {
    images = b.reshape(
        images, b.agree(images.size(), count,
                        "the numbers of boxes and of their images' indices"));
    b.requireAll(
        images, [&](Scalar image) { return inRange(image, x.shape[0]); },
        "a box is in an image that 'x' does not have");
  } else if (!everyImage) {
    b.require(count <= x.shape[0],
              "there are more boxes than images, and no 'box_indices'");
  }

  int64_t height = *op.getTargetHeightValue(),
          width = *op.getTargetWidthValue();
  SmallVector<Access, 4> inputs{
      {boxPositions(b, op, boxes, 0, x.shape[2], height),
       {b.loop(0), b.loop(3)}},
      {boxPositions(b, op, boxes, 1, x.shape[3], width),
       {b.loop(0), b.loop(4)}}};
  if (images)
    inputs.push_back({images, b.loops(1)});
  // A box that ends on the last pixel must not leave it by a rounding error.
  auto isInside = [&](Scalar position, Scalar extent) {
    Scalar last = b.toFloat(extent - 1);
    return (position > -1e-4) & (position <= last + max(last * 2e-7, 1e-4));
  };
  Sampler sampler{b, x, false, "border", *op.getPadValueValue()};
  Array crops = b.generate(
      {count, everyImage ? x.shape[0] : 1, x.shape[1], height, width}, x.type,
      inputs, [&](ArrayRef<Scalar> in) {
        Scalar image = images ? in[2] : b.index(everyImage ? 1 : 0);
        return select(isInside(in[0], x.shape[2]) & isInside(in[1], x.shape[3]),
                      sampler.sample(image, b.index(2), in[0], in[1]),
                      sampler.outside);
      });
  return op.getRoi() ? crops
                     : b.reshape(crops, {count, x.shape[1], height, width});
}

void addSamplingRules(Rules &rules) {
  rules.add(lowerAffine);
  rules.add(lowerCropResize);
  rules.add(lowerResample);
}

} // namespace mil::lowering
