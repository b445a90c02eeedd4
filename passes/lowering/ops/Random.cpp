//===- Random.cpp - The random ops ----------------------------------------===//
//
//
// lib/reference/Random.h defines the generator, and these formulas.
//
//===----------------------------------------------------------------------===//

#include "lib/reference/Random.h"

#include "passes/lowering/ops/Families.h"

#include <numbers>

using namespace mlir;

namespace mil::lowering {

/// `randomUnit(key, counter)`
static Scalar drawUnit(Lowerer &b, uint64_t key, Scalar counter) {
  Scalar bits =
      (b.convert(counter, b.getI64Type()) + 1) * randomIncrement + key;
  bits = (bits ^ (bits >> 30)) * randomMultipliers[0];
  bits = (bits ^ (bits >> 27)) * randomMultipliers[1];
  return b.convert((bits ^ (bits >> 31)) >> 40, b.getI32Type()) * 0x1p-24;
}

/// `sample` takes the stream's key and an element's row-major position.
template <typename Op>
static Array lowerDistribution(Lowerer &b, Op op,
                               function_ref<Scalar(uint64_t, Scalar)> sample) {
  Scalars shape = b.checkShape(b.ints(op.getShape(), rankOf(op.getResult())));
  uint64_t key = randomKey(op, *op.getSeedValue());
  return b.reshape(
      b.generate(product(shape), resultTypeOf(op), {},
                 [&](ArrayRef<Scalar>) { return sample(key, b.index(0)); }),
      shape);
}

static Array lowerCategorical(Lowerer &b, RandomCategoricalOp op) {
  Array x = b.in(op.getX());
  Scalar classes = x.extent(-1), rows = product(x.extents().drop_back());
  b.require(classes > 0, "'x' has no classes");
  Array weights = b.reshape(x, {rows, classes});
  if (*op.getModeValue() == "logits")
    weights = b.map(b.getF32Type(),
                    {weights, b.reduceAxes(Combiner::Max, weights, 1, true)},
                    [](ArrayRef<Scalar> in) { return exp(in[0] - in[1]); });
  Array bounds = runningSums(b, weights, 1, false, false);

  Scalars shape{rows, *op.getSizeValue()};
  uint64_t key = randomKey(op, *op.getSeedValue());
  Array points = b.generate(
      shape, b.getF32Type(),
      b.broadcast(b.slice(bounds, 1, {classes - 1, 1}), shape),
      [&](ArrayRef<Scalar> in) {
        return drawUnit(b, key, flatten(b.indices(2), shape)) * in[0];
      });
  Array drawn =
      b.reduce(Combiner::Sum, shape, b.getI32Type(),
               {{b.slice(bounds, 1, {0, classes - 1}), {b.loop(0), b.loop(2)}},
                {points, b.loops(2)}},
               [](ArrayRef<Scalar> in) { return in[0] <= in[1]; });
  return b.reshape(b.convert(drawn, resultTypeOf(op)),
                   join({x.extents().drop_back(), shape[1]}));
}

void addRandomRules(Rules &rules) {
  rules.add(lowerCategorical);
  rules.add([](Lowerer &b, RandomBernoulliOp op) {
    return lowerDistribution(b, op, [&](uint64_t key, Scalar i) {
      return drawUnit(b, key, i) < *op.getProbValue();
    });
  });
  rules.add([](Lowerer &b, RandomNormalOp op) {
    return lowerDistribution(b, op, [&](uint64_t key, Scalar i) {
      Scalar radius = sqrt(-2 * log(1 - drawUnit(b, key, 2 * i)));
      Scalar angle = 2 * std::numbers::pi * drawUnit(b, key, 2 * i + 1);
      return *op.getMeanValue() + *op.getStddevValue() * (radius * cos(angle));
    });
  });
  rules.add([](Lowerer &b, RandomUniformOp op) {
    double low = *op.getLowValue(), high = *op.getHighValue();
    return lowerDistribution(b, op, [&](uint64_t key, Scalar i) {
      return low + (high - low) * drawUnit(b, key, i);
    });
  });
}

} // namespace mil::lowering
