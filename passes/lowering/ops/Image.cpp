//===- Image.cpp - Resizing, one axis at a time ---------------------------===//

#include "dialect/ops/Geometry.h"
#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

Scalar samplePosition(Lowerer &b, StringRef mode, Scalar index, Scalar count,
                      Scalar last) {
  Scalar i = b.toFloat(index);
  last = b.toFloat(last);
  Scalar position;
  if (mode == "UNALIGN_CORNERS")
    position = (i + 0.5) * (last + 1) / count - 0.5;
  else if (mode == "OFFSET_CORNERS")
    position = (i + 0.5) * max(last, 1) / count;
  else if (mode == "DEFAULT")
    position = i * (last + 1) / count;
  else
    position = i * last / max(count - 1, 1);
  if (mode == "ALIGN_CORNERS")
    position = select(count == 1, last / 2, position);
  return clamp(position, 0, last);
}

Scalar blend(Scalar low, Scalar high, Scalar fraction) {
  return select(fraction == 0, low, low * (1 - fraction) + high * fraction);
}

/// The mode of `upsample_nearest_neighbor`, which has no name in MIL.
constexpr StringLiteral floorMode = "FLOOR";

static Array pickNearest(Lowerer &b, const Array &x, int64_t axis, Scalar count,
                         StringRef mode) {
  Scalar extent = x.shape[axis];
  Scalars shape = x.shape;
  shape[axis] = count;
  bool centred = mode == "DEFAULT" || mode == "UNALIGN_CORNERS";
  // Whole repeats are a broadcast. Of a dynamic extent, doubling is recognized.
  int64_t factor = extent.known() ? (count / extent).known().value_or(0) : 2;
  if ((centred || mode == floorMode) && factor > 0 &&
      count.is(extent * factor)) {
    Subscripts subscripts = b.loops(x.rank() + 1);
    subscripts.erase(subscripts.begin() + axis + 1);
    Scalars repeated = join({x.extents().take_front(axis + 1), Scalar(factor),
                             x.extents().drop_front(axis + 1)});
    return b.reshape(b.view(repeated, {x, subscripts}), shape);
  }
  return b.generate(shape, x.type, {}, [&](ArrayRef<Scalar>) {
    Scalars position = b.indices(x.rank());
    Scalar &index = position[axis];
    if (mode == floorMode)
      index = index * extent / count;
    else if (centred)
      index = (2 * index + 1) * extent / (2 * count);
    else
      index = min(
          b.toIndex(samplePosition(b, mode, index, count, extent - 1) + 0.5),
          extent - 1);
    return b.load(x, position);
  });
}

static Array interpolate(Lowerer &b, const Array &x, int64_t axis, Scalar count,
                         StringRef mode) {
  Scalar last = x.shape[axis] - 1;
  Scalars shape = x.shape;
  shape[axis] = count;
  // All lines along the axis share their sample points.
  Array points = b.generate(count, b.getF32Type(), {}, [&](ArrayRef<Scalar>) {
    return samplePosition(b, mode, b.index(0), count, last);
  });
  auto tabulate = [&](Type type, Body body) {
    return Access{b.map(type, points, body), {b.loop(axis)}};
  };
  auto neighbour = [&](int64_t step) {
    return tabulate(b.getI64Type(), [&](ArrayRef<Scalar> in) {
      return min(b.toIndex(in[0]) + step, last);
    });
  };
  Access fractions = tabulate(
      b.getF32Type(), [](ArrayRef<Scalar> in) { return in[0] - floor(in[0]); });
  return b.generate(shape, b.getF32Type(),
                    {neighbour(0), neighbour(1), fractions},
                    [&](ArrayRef<Scalar> in) {
                      Scalars position = b.indices(x.rank());
                      position[axis] = in[0];
                      Scalar low = b.load(x, position);
                      position[axis] = in[1];
                      return blend(b.toFloat(low), b.load(x, position), in[2]);
                    });
}

using AxisResizer = Array (*)(Lowerer &, const Array &, int64_t, Scalar,
                              StringRef);

/// Gives the last axes of `x` these extents.
static Array resize(Lowerer &b, const Array &x, ArrayRef<Scalar> extents,
                    AxisResizer resizer, StringRef mode) {
  Array result = x;
  int64_t first = x.rank() - std::ssize(extents);
  auto axes = llvm::to_vector(llvm::seq(first, x.rank()));
  // Resizing the last axis gathers, so it is done while there are fewest rows.
  if (!axes.empty() && !(extents.front() < x.shape[first]).is(true))
    std::ranges::reverse(axes);
  for (int64_t axis : axes) {
    Scalar count = extents[axis - first];
    b.require((x.shape[axis] > 0) | (count == 0),
              "cannot resize axis {}, which is empty", axis);
    if (!count.is(x.shape[axis]) || mode == "OFFSET_CORNERS")
      result = resizer(b, result, axis, count, mode);
  }
  return b.convert(result, x.type);
}

static Scalar scale(Lowerer &b, Scalar extent, double factor) {
  if (extent.known())
    return scaleExtent(*extent.known(), factor);
  if (factor == std::floor(factor) && factor <= INT32_MAX)
    return extent * static_cast<int64_t>(factor);
  return b.toIndex(extent * factor);
}

template <typename Op>
static Array upsample(Lowerer &b, Op op, AxisResizer resizer, StringRef mode) {
  Array x = b.in(op.getX());
  Scalars extents{scale(b, x.extent(-2), *op.getScaleFactorHeightValue()),
                  scale(b, x.extent(-1), *op.getScaleFactorWidthValue())};
  return resize(b, x, b.checkShape(extents), resizer, mode);
}

template <typename Op>
static Array resizeToTarget(Lowerer &b, Op op, AxisResizer resizer,
                            StringRef mode) {
  return resize(b, b.in(op.getX()),
                {*op.getTargetSizeHeightValue(), *op.getTargetSizeWidthValue()},
                resizer, mode);
}

static Array lowerResize(Lowerer &b, ResizeOp op) {
  Array x = b.in(op.getX());
  int64_t count = *op.getResizedDimsValue();
  Scalars shape = b.ints(op.getShape(), count);
  b.require(count <= std::min<int64_t>(std::ssize(shape), x.rank()),
            "'resized_dims' exceeds the length of 'shape' or the rank of 'x'");
  if (b.hasFailed())
    return x;
  Scalars extents(ArrayRef(shape).take_back(count));
  for (auto [extent, own] : llvm::zip(extents, x.extents().take_back(count)))
    extent = select(extent == 0, own, extent);
  return resize(b, x, b.checkShape(extents),
                *op.getInterpolationModeValue() == "LINEAR" ? interpolate
                                                            : pickNearest,
                *op.getSamplingModeValue());
}

void addImageRules(Rules &rules) {
  rules.add(lowerResize);
  rules.add([](Lowerer &b, ResizeBilinearOp op) {
    return resizeToTarget(b, op, interpolate, *op.getSamplingModeValue());
  });
  rules.add([](Lowerer &b, ResizeNearestNeighborOp op) {
    return resizeToTarget(b, op, pickNearest, "DEFAULT");
  });
  rules.add([](Lowerer &b, UpsampleBilinearOp op) {
    StringRef mode = *op.getAlignCornersValue() ? "STRICT_ALIGN_CORNERS"
                     : op.getHalfPixelCentersValue().value_or(true)
                         ? "UNALIGN_CORNERS"
                         : "DEFAULT";
    return upsample(b, op, interpolate, mode);
  });
  rules.add([](Lowerer &b, UpsampleNearestNeighborOp op) {
    return upsample(b, op, pickNearest, floorMode);
  });
}

} // namespace mil::lowering
