//===- Linear.cpp - Matrix products and attention -------------------------===//

#include "passes/lowering/ops/Families.h"

#include <cmath>

using namespace mlir;

namespace mil::lowering {

Array matmul(Lowerer &b, const Array &x, const Array &y, bool transposeX,
             bool transposeY) {
  int64_t xAxes = std::min<int64_t>(x.rank(), 2),
          yAxes = std::min<int64_t>(y.rank(), 2);
  Scalars shape = b.broadcastShapes(x.extents().drop_back(xAxes),
                                    y.extents().drop_back(yAxes));
  Access lhs = b.broadcast(x, shape, xAxes), rhs = b.broadcast(y, shape, yAxes);
  AffineExpr inner = b.loop(std::ssize(shape) + xAxes + yAxes - 2);

  // Adds the operand's free axis to the result, and gives its contracted
  // extent.
  auto addMatrixAxes = [&](Access &access, int64_t axes, bool contractsLast) {
    if (axes == 1) {
      access.subscripts.push_back(inner);
      return access.array.extent(-1);
    }
    AffineExpr free = b.loop(std::ssize(shape));
    access.subscripts.append(
        {contractsLast ? free : inner, contractsLast ? inner : free});
    shape.push_back(access.array.extent(contractsLast ? -2 : -1));
    return access.array.extent(contractsLast ? -1 : -2);
  };
  Scalar depth = addMatrixAxes(lhs, xAxes, !transposeX);
  b.agree(depth, addMatrixAxes(rhs, yAxes, transposeY),
          "the contracted extents");
  return b.contract(shape, lhs, rhs);
}

Array addBias(Lowerer &b, const Array &sum, const Array &bias, Type type) {
  if (!bias)
    return b.convert(sum, type);
  return b.map(type, {sum, bias},
               [](ArrayRef<Scalar> in) { return in[0] + in[1]; });
}

static Array lowerEinsum(Lowerer &b, EinsumOp op) {
  Array x = b.in(op.getValues()[0]), y = b.in(op.getValues()[1]);
  // x is [n, c, h, w] and y is [n, w, h, u], where `n` may be absent.
  int64_t rank = x.rank(), c = rank - 3, h = rank - 2, last = rank - 1;
  b.agree(x.shape[last], y.shape[c], "the contracted extents");
  Scalars xShape = x.shape, yShape = y.shape;
  for (int64_t axis : llvm::seq(rank))
    if (axis < c || axis == h)
      xShape[axis] = yShape[axis] =
          b.broadcastShapes(x.shape[axis], y.shape[axis]).front();

  Subscripts xLoops = b.loops(rank), yLoops = xLoops;
  xLoops[last] = yLoops[c] = b.loop(rank);
  Scalars shape = xShape;
  shape[last] = y.shape[last];
  Array sum = b.contract(shape, b.broadcast(x, xShape).reordered(xLoops),
                         b.broadcast(y, yShape).reordered(yLoops));
  return b.convert(sum, resultTypeOf(op));
}

/// A mask to add to scores of `shape`, whose extents are theirs or a static 1.
static Array additiveMask(Lowerer &b, Value operand, ArrayRef<Scalar> shape,
                          Type type) {
  Array mask = b.in(operand);
  if (!mask)
    return mask;
  if (mask.type.isInteger(1))
    mask = b.map(type, mask, [](ArrayRef<Scalar> in) {
      return select(in[0], 0.0, -HUGE_VAL);
    });
  return b.broadcast(mask, shape).array;
}

/// The fused op, on the lowered query, key, value and any mask. Without a
/// `scale`, it is the inverse root of the depth.
static Array keepAttention(Lowerer &b, Operation *op, Arrays operands,
                           std::optional<double> scale,
                           ArrayRef<Scalar> shape) {
  Scalar depth = operands[0].extent(-1);
  if (!scale && depth.known())
    scale = 1 / std::sqrt(*depth.known());
  // The kernel's scale is a constant, so any other goes into the queries.
  if (!scale) {
    Type wide = b.getF32Type();
    operands[0] = b.map(wide, operands[0], [&](ArrayRef<Scalar> in) {
      return in[0] * rsqrt(depth);
    });
    for (int other : {1, 2})
      operands[other] = b.convert(operands[other], wide);
  }
  Type type = operands[0].type;
  Value kept = FusedAttentionOp::create(
      b, op->getLoc(), RankedTensorType::get(staticShape(shape), type),
      operands[0].value, operands[1].value, operands[2].value,
      operands[3].value, APFloat(scale.value_or(1)));
  return b.convert(Array{kept, type, Scalars(shape)}, resultTypeOf(op));
}

template <typename Op>
static Array lowerAttention(Lowerer &b, Op op, std::optional<double> scale) {
  Array query = b.in(op.getQuery()), key = b.in(op.getKey()),
        value = b.in(op.getValue());
  Scalars batch;
  for (int64_t axis : llvm::seq(query.rank() - 2)) {
    Scalar extent = b.agree(query.shape[axis], key.shape[axis],
                            "the batch extents of 'query' and 'key'");
    batch.push_back(b.agree(extent, value.shape[axis],
                            "the batch extents of 'query' and 'value'"));
  }
  Scalar queries = query.extent(-2), width = value.extent(-1);
  Scalar depth = b.agree(query.extent(-1), key.extent(-1),
                         "the last extents of 'query' and 'key'");
  Scalar keys = b.agree(key.extent(-2), value.extent(-2),
                        "the lengths of 'key' and 'value'");
  query = b.withShape(query, join({batch, {queries, depth}}));
  key = b.withShape(key, join({batch, {keys, depth}}));
  value = b.withShape(value, join({batch, {keys, width}}));
  Array mask = additiveMask(b, op.getAttnMask(), join({batch, {queries, keys}}),
                            query.type);

  if (b.getOptions().keepForCodegen)
    return keepAttention(b, op, {query, key, value, mask}, scale,
                         join({batch, {queries, width}}));

  Arrays terms{matmul(b, query, key, false, true)};
  if (mask)
    terms.push_back(mask);
  Array scores = b.map(terms[0].type, terms, [&](ArrayRef<Scalar> in) {
    Scalar scaled = in[0] * (scale ? Scalar(*scale) : rsqrt(depth));
    return mask ? scaled + in[1] : scaled;
  });
  Array weights = softmax(b, scores, scores.rank() - 1, scores.type);
  return b.convert(matmul(b, weights, value, false, false), query.type);
}

void addLinearRules(Rules &rules) {
  rules.add([](Lowerer &b, ScaledDotProductAttentionOp op) {
    return lowerAttention(b, op, std::nullopt);
  });
  rules.add([](Lowerer &b, FusedAttentionOp op) {
    return lowerAttention(b, op, op.getScale().convertToDouble());
  });
  rules.add(lowerEinsum);
  rules.add([](Lowerer &b, LinearOp op) {
    Array sum = matmul(b, b.in(op.getX()), b.in(op.getWeight()), false, true);
    return addBias(b, sum, b.in(op.getBias()), resultTypeOf(op));
  });
  rules.add([](Lowerer &b, MatmulOp op) {
    Array sum = matmul(b, b.in(op.getX()), b.in(op.getY()),
                       *op.getTransposeXValue(), *op.getTransposeYValue());
    return b.convert(sum, resultTypeOf(op));
  });
}

} // namespace mil::lowering
