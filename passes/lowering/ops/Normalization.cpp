//===- Normalization.cpp - Softmax and the norms --------------------------===//

#include "dialect/ops/Geometry.h"
#include "passes/lowering/ops/Families.h"

using namespace mlir;

namespace mil::lowering {

Array softmax(Lowerer &b, const Array &x, int64_t axis, Type type) {
  Array largest = b.reduceAxes(Combiner::Max, x, axis, true);
  Array weights = b.map(largest.type, {x, largest},
                        [](ArrayRef<Scalar> in) { return exp(in[0] - in[1]); });
  Array total = b.reduceAxes(Combiner::Sum, weights, axis, true);
  return b.map(type, {weights, total},
               [](ArrayRef<Scalar> in) { return in[0] / in[1]; });
}

/// `(x - mean) * scale * gamma + beta`, where the last two may be absent.
static Array normalize(Lowerer &b, const Array &x, const Array &mean,
                       const Array &scale, const Array &gamma,
                       const Array &beta) {
  Arrays inputs{x, mean, scale};
  for (const Array &optional : {gamma, beta})
    if (optional)
      inputs.push_back(optional);
  return b.map(x.type, inputs, [&](ArrayRef<Scalar> in) {
    Scalar result = (in[0] - in[1]) * in[2];
    if (gamma)
      result = result * in[3];
    return beta ? result + in.back() : result;
  });
}

/// Takes the variance about the mean, since `E[x^2] - E[x]^2` cancels.
static Array standardize(Lowerer &b, const Array &x, ArrayRef<int64_t> axes,
                         double epsilon, const Array &gamma,
                         const Array &beta) {
  Scalar count = product(
      llvm::map_to_vector(axes, [&](int64_t axis) { return x.shape[axis]; }));
  Array sum = b.reduceAxes(Combiner::Sum, x, axes, true);
  Array mean =
      b.map(sum.type, sum, [&](ArrayRef<Scalar> in) { return in[0] / count; });
  Array squares = b.reduceAxes(Combiner::Sum, {x, mean}, axes, true,
                               [](ArrayRef<Scalar> in) {
                                 Scalar deviation = in[0] - in[1];
                                 return deviation * deviation;
                               });
  Array scale = b.map(sum.type, squares, [&](ArrayRef<Scalar> in) {
    return rsqrt(in[0] / count + epsilon);
  });
  return normalize(b, x, mean, scale, gamma, beta);
}

static Array lowerBatchNorm(Lowerer &b, BatchNormOp op) {
  Array x = b.in(op.getX());
  Array scale = b.map(b.getF32Type(), perChannel(b, op.getVariance(), x),
                      [&](ArrayRef<Scalar> in) {
                        return rsqrt(in[0] + *op.getEpsilonValue());
                      });
  return normalize(b, x, perChannel(b, op.getMean(), x), scale,
                   perChannel(b, op.getGamma(), x),
                   perChannel(b, op.getBeta(), x));
}

static Array lowerInstanceNorm(Lowerer &b, InstanceNormOp op) {
  Array x = b.in(op.getX());
  return standardize(b, x, llvm::to_vector(llvm::seq<int64_t>(2, x.rank())),
                     *op.getEpsilonValue(), perChannel(b, op.getGamma(), x),
                     perChannel(b, op.getBeta(), x));
}

static Array lowerLayerNorm(Lowerer &b, LayerNormOp op) {
  Array x = b.in(op.getX());
  Extents axes = sortedAxes(op.getAxesValue(), x.rank());
  auto alongAxes = [&](Value value) {
    Array parameter = b.in(value);
    if (!parameter || axes.empty())
      return parameter;
    Scalars shape(x.rank(), 1);
    for (auto [position, axis] : llvm::enumerate(axes))
      shape[axis] = parameter.shape.size() == axes.size()
                        ? b.agree(parameter.shape[position], x.shape[axis],
                                  "the extents of 'x' and of 'gamma' or 'beta'")
                        : x.shape[axis];
    b.agree(parameter.size(), product(shape),
            "the sizes of the normalized axes and of 'gamma' or 'beta'");
    return b.reshape(parameter, ArrayRef(shape).drop_front(axes.front()));
  };
  return standardize(b, x, axes, *op.getEpsilonValue(),
                     alongAxes(op.getGamma()), alongAxes(op.getBeta()));
}

static Scalar squareOfFirst(ArrayRef<Scalar> in) { return in[0] * in[0]; }

static Array lowerL2Norm(Lowerer &b, L2NormOp op) {
  Array x = b.in(op.getX());
  Array squares = b.reduceAxes(
      Combiner::Sum, x, llvm::to_vector(llvm::seq(x.rank() - 3, x.rank())),
      true, squareOfFirst);
  Array scale = b.map(squares.type, squares, [&](ArrayRef<Scalar> in) {
    return rsqrt(in[0] + *op.getEpsilonValue());
  });
  return b.map(x.type, {x, scale},
               [](ArrayRef<Scalar> in) { return in[0] * in[1]; });
}

static Array lowerLocalResponseNorm(Lowerer &b, LocalResponseNormOp op) {
  Array x = b.in(op.getX());
  int64_t size = *op.getSizeValue();
  Scalars before(x.rank(), 0), after(x.rank(), 0);
  before[1] = size / 2;
  after[1] = (size - 1) / 2;
  Array windows = slidingWindows(b, b.pad(x, before, after, 0), 1, size, 1);
  Array squares =
      b.reduceAxes(Combiner::Sum, windows, int64_t(2), false, squareOfFirst);
  double scale = *op.getAlphaValue() / static_cast<double>(size);
  return b.map(
      x.type, {x, b.withShape(squares, x.shape)}, [&](ArrayRef<Scalar> in) {
        return in[0] / pow(*op.getKValue() + scale * in[1], *op.getBetaValue());
      });
}

void addNormalizationRules(Rules &rules) {
  rules.add(lowerBatchNorm);
  rules.add(lowerInstanceNorm);
  rules.add(lowerL2Norm);
  rules.add(lowerLayerNorm);
  rules.add(lowerLocalResponseNorm);
  rules.add([](Lowerer &b, SoftmaxOp op) {
    Array x = b.in(op.getX());
    return softmax(b, x, positiveAxis(*op.getAxisValue(), x.rank()), x.type);
  });
}

} // namespace mil::lowering
