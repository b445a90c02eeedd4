//===- Reduction.cpp - Reductions -----------------------------------------===//

#include "dialect/ops/Geometry.h"
#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

Array findExtreme(Lowerer &b, const Array &x, int64_t axis, Combiner extreme) {
  b.require(x.shape[axis] > 0, "axis {} is empty, so it has no extreme element",
            axis);
  requireInt32Positions(b, x.shape[axis]);
  Array best = b.reduceAxes(extreme, x, axis, true);
  // Two plain reductions vectorize, which one with two results does not.
  Subscripts subscripts = b.loops(x.rank());
  subscripts[axis] = b.loop(x.rank());
  return b.reduce(
      Combiner::Min, best.shape, b.getI32Type(),
      {{x, subscripts}, {best, b.loops(x.rank())}}, [&](ArrayRef<Scalar> in) {
        Scalar position = b.convert(b.index(x.rank()), b.getI32Type());
        return select((in[0] == in[1]) | isNan(in[0]), position, INT32_MAX);
      });
}

template <typename Op>
static Array lowerArgReduce(Lowerer &b, Op op) {
  Array x = b.in(op.getX());
  int64_t axis = positiveAxis(*op.getAxisValue(), x.rank());
  Array positions = findExtreme(
      b, x, axis,
      std::is_same_v<Op, ReduceArgmaxOp> ? Combiner::Max : Combiner::Min);
  Scalars shape = positions.shape;
  if (!*op.getKeepDimsValue())
    shape.erase(shape.begin() + axis);
  return b.reshape(b.convert(positions, resultTypeOf(op)), shape);
}

namespace {
/// The operands that all of the `reduce_*` ops with `axes` have.
class Reduction {
public:
  template <typename Op>
  Reduction(Lowerer &b, Op op)
      : b(b), x(b.in(op.getX())), type(resultTypeOf(op)),
        axes(sortedAxes(op.getAxesValue(), x.rank())),
        keepDims(*op.getKeepDimsValue()) {}

  using Function = Scalar (*)(Scalar);

  Array fold(Combiner combiner, Function term = nullptr) {
    return b.convert(combine(combiner, term), type);
  }

  /// `finish(sum(term(x)))`, in floats.
  Array finishSum(Function term, Function finish) {
    useFloats();
    return b.map(type, combine(Combiner::Sum, term),
                 [&](ArrayRef<Scalar> in) { return finish(in[0]); });
  }

  Array mean() {
    Scalar count = 1;
    for (int64_t axis : axes)
      count = count * x.shape[axis];
    if (!isa<FloatType>(x.type))
      x = b.convert(x, b.getI64Type());
    return b.map(type, combine(Combiner::Sum, nullptr),
                 [&](ArrayRef<Scalar> in) { return divide(in[0], count); });
  }

  Array logSumExp() {
    useFloats();
    // An infinite maximum would make NaNs, and then the sum needs no shift.
    Array shift = b.reduceAxes(Combiner::Max, x, axes, true);
    shift = b.map(shift.type, shift, [](ArrayRef<Scalar> in) {
      return select(abs(in[0]) < HUGE_VAL, in[0], 0);
    });
    Array sum =
        b.reduceAxes(Combiner::Sum, {x, shift}, axes, keepDims,
                     [](ArrayRef<Scalar> in) { return exp(in[0] - in[1]); });
    return b.map(type, {sum, b.reshape(shift, sum.shape)},
                 [](ArrayRef<Scalar> in) { return log(in[0]) + in[1]; });
  }

private:
  Array combine(Combiner combiner, Function term) {
    return b.reduceAxes(combiner, x, axes, keepDims, [&](ArrayRef<Scalar> in) {
      return term ? term(in[0]) : in[0];
    });
  }

  void useFloats() {
    if (!isa<FloatType>(x.type))
      x = b.convert(x, b.getF32Type());
  }

  Lowerer &b;
  Array x;
  Type type;
  Extents axes;
  bool keepDims;
};
} // namespace

static Scalar square(Scalar x) { return x * x; }

void addReductionRules(Rules &rules) {
  using enum Combiner;
  rules.add(lowerArgReduce<ReduceArgmaxOp>);
  rules.add(lowerArgReduce<ReduceArgminOp>);
  rules.add([](Lowerer &b, ReduceL1NormOp op) {
    return Reduction(b, op).fold(Sum, abs);
  });
  rules.add([](Lowerer &b, ReduceL2NormOp op) {
    return Reduction(b, op).finishSum(square, sqrt);
  });
  rules.add([](Lowerer &b, ReduceLogSumOp op) {
    return Reduction(b, op).finishSum(nullptr, log);
  });
  rules.add([](Lowerer &b, ReduceLogSumExpOp op) {
    return Reduction(b, op).logSumExp();
  });
  rules.add(
      [](Lowerer &b, ReduceMaxOp op) { return Reduction(b, op).fold(Max); });
  rules.add(
      [](Lowerer &b, ReduceMeanOp op) { return Reduction(b, op).mean(); });
  rules.add(
      [](Lowerer &b, ReduceMinOp op) { return Reduction(b, op).fold(Min); });
  rules.add([](Lowerer &b, ReduceProdOp op) {
    return Reduction(b, op).fold(Product);
  });
  rules.add(
      [](Lowerer &b, ReduceSumOp op) { return Reduction(b, op).fold(Sum); });
  rules.add([](Lowerer &b, ReduceSumSquareOp op) {
    return Reduction(b, op).fold(Sum, square);
  });
}

} // namespace mil::lowering
