//===- Tensor.cpp - Ops that make or scan a tensor ------------------------===//

#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

Array runningSums(Lowerer &b, const Array &x, int64_t axis, bool exclusive,
                  bool reverse) {
  Array sums = b.empty(x.shape, b.computeType(x.type));
  Scalars lines = x.shape;
  lines.erase(lines.begin() + axis);
  b.forEachIndex(lines, {&sums}, [&](ArrayRef<Scalar> line) {
    Scalar sum = b.convert(0, sums.type);
    b.forEach(x.shape[axis], {&sums, &sum}, [&](Scalar step) {
      Scalars position = join({line.take_front(axis),
                               reverse ? x.shape[axis] - 1 - step : step,
                               line.drop_front(axis)});
      Scalar next = sum + b.load(x, position);
      b.store(sums, position, exclusive ? sum : next);
      sum = next;
    });
  });
  return sums;
}

static Array lowerBandPart(Lowerer &b, BandPartOp op) {
  Array x = b.in(op.getX());
  int64_t lower = *op.getLowerValue(), upper = *op.getUpperValue();
  return b.map(x.type, x, [&](ArrayRef<Scalar> in) {
    Scalar below = b.index(x.rank() - 2) - b.index(x.rank() - 1);
    Scalar inside = (lower < 0 ? true : below <= lower) &
                    (upper < 0 ? true : -below <= upper);
    return select(inside, in[0], b.convert(0, b.computeType(x.type)));
  });
}

static Array lowerNonZero(Lowerer &b, NonZeroOp op) {
  Array x = b.in(op.getX());
  requireInt32Positions(b, x.size());
  x = b.convert(x, b.getI1Type());
  Array flat = b.reshape(x, x.size()),
        found = b.fill(flat.shape, b.getI32Type(), 0);
  Scalar count = 0;
  b.forEach(x.size(), {&found, &count}, [&](Scalar position) {
    // A zero's position is overwritten by the next, or lies beyond the count.
    b.store(found, count, position);
    count = count + b.toIndex(b.load(flat, position));
  });
  found = b.slice(found, 0, {0, count});
  return b.generate(
      {count, x.rank()}, b.getI32Type(), {{found, b.loops(1)}},
      [&](ArrayRef<Scalar> in) {
        Scalar coordinate = 0;
        for (auto [axis, index] : llvm::enumerate(unflatten(in[0], x.shape)))
          coordinate = select(b.index(1) == axis, index, coordinate);
        return coordinate;
      });
}

static Array lowerOneHot(Lowerer &b, OneHotOp op) {
  Array indices = b.in(op.getIndices());
  int64_t axis = positiveAxis(*op.getAxisValue(), indices.rank() + 1);
  Scalars shape = join({indices.extents().take_front(axis),
                        b.checkShape({b.scalar(op.getOneHotVectorSize())}),
                        indices.extents().drop_front(axis)});
  Subscripts subscripts = b.loops(indices.rank() + 1);
  subscripts.erase(subscripts.begin() + axis);
  Type type = resultTypeOf(op);
  return b.generate(
      shape, type, {{indices, subscripts}}, [&](ArrayRef<Scalar> in) {
        return select(in[0] == b.index(axis),
                      b.convert(*op.getOnValueValue(), b.computeType(type)),
                      b.convert(*op.getOffValueValue(), b.computeType(type)));
      });
}

/// The ceiling of `(end - start) / step`, which for floats is taken in fp64.
static Scalar countSteps(Lowerer &b, Scalar start, Scalar end, Scalar step) {
  b.require(step != 0, "'step' is 0");
  if (!step.isFloat())
    return ceilDiv(max(select(step > 0, end - start, start - end), 0),
                   max(abs(step), 1));
  auto widen = [&](Scalar x) {
    return x.getValue() ? b.convert(x, b.getF64Type()) : x;
  };
  Scalar steps = (widen(end) - widen(start)) / widen(step);
  b.require(steps <= INT32_MAX,
            "the range is too long; expected a length that int32 can hold");
  if (b.hasFailed())
    return 0;
  steps = max(steps, 0);
  Scalar whole = b.toIndex(steps);
  return select(whole < steps, whole + 1, whole);
}

static Array lowerRange(Lowerer &b, Range1dOp op) {
  Scalar start = b.scalar(op.getStart()), step = b.scalar(op.getStep());
  Scalar count = countSteps(b, start, b.scalar(op.getEnd()), step);
  return b.generate(count, resultTypeOf(op), {}, [&](ArrayRef<Scalar>) {
    return start + b.index(0) * step;
  });
}

void addTensorRules(Rules &rules) {
  rules.add(lowerBandPart);
  rules.add(lowerNonZero);
  rules.add(lowerOneHot);
  rules.add(lowerRange);
  rules.add([](Lowerer &b, CumsumOp op) {
    Array x = b.in(op.getX());
    return b.convert(
        runningSums(b, x, positiveAxis(*op.getAxisValue(), x.rank()),
                    *op.getExclusiveValue(), *op.getReverseValue()),
        x.type);
  });
  rules.add([](Lowerer &b, FillOp op) {
    return b.fill(b.checkShape(b.ints(op.getShape(), rankOf(op.getResult()))),
                  resultTypeOf(op), *op.getValueValue());
  });
  rules.add([](Lowerer &b, FillLikeOp op) {
    return b.fill(b.in(op.getRefTensor()).shape, resultTypeOf(op),
                  *op.getValueValue());
  });
  rules.add([](Lowerer &b, ShapeOp op) {
    Array x = b.in(op.getX());
    return b.fromElements(Scalar(x.rank()), b.getI32Type(), x.shape);
  });
}

} // namespace mil::lowering
