//===- Heads.cpp - Projections that give each head's rows directly --------===//

#include "passes/transforms/transposes/Heads.h"

#include "dialect/Types.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/attention/Product.h"
#include "passes/transforms/products/Dense.h"
#include "passes/transforms/transposes/Weights.h"
#include "passes/transforms/views/Materialize.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

/// The same weight under its name, in another shape.
static Value reshapeWeight(Builder &builder, Value weight,
                           ArrayRef<int64_t> shape) {
  Value reshaped = reshapeConstant(builder, weight, shape);
  reshaped.getDefiningOp()->setLoc(weight.getLoc());
  return reshaped;
}

std::optional<Relayout> planHeadProduct(const LayoutRequest &request) {
  Value y = request.op->getResult(0), flat = request.op->getOperand(0);
  const Layout headsFirst{0, 2, 1, 3};
  auto linear = flat.getDefiningOp<LinearOp>();
  // A compressed weight stays a matrix, the form that devices decode fastest.
  if (request.operand || !matchDenseProduct(linear) || !flat.hasOneUse() ||
      !linear.getWeight().getDefiningOp<ConstOp>() || rankOf(flat) != 3 ||
      rankOf(y) != 4 || !sameOrder(y, headsFirst, request.layout) ||
      shapeOf(y).take_front(2) != shapeOf(flat).take_front(2) ||
      !isKnown(productOf(shapeOf(y).take_back(2))) ||
      !stepBack(View::of(y).with(request.extents)))
    return std::nullopt;
  int64_t heads = shapeOf(y)[2], depth = shapeOf(y)[3];
  bool hasBatch = shapeOf(y)[0] != 1, hasBias = !isZeroBias(linear.getBias());

  Relayout plan{{}, headsFirst};
  plan.absorbed = linear;
  if (hasBias)
    plan.cost += Cost::ofElementwise(y);
  if (!hasBatch)
    plan.cost -= Cost::ofReshape(y);
  plan.build = [=](Builder &builder, ValueRange) mutable -> SmallVector<Value> {
    Value x = linear.getX();
    if (hasBatch)
      x = builder.create<ExpandDimsOp>(
          {{"x", x}, {"axes", builder.integers({1})}});
    Value weight = reshapeWeight(builder, linear.getWeight(),
                                 {1, heads, depth, shapeOf(x).back()});
    Value product = builder.matmul(x, weight, false, true);
    if (!hasBias)
      return {product};
    return {builder.binary<AddOp>(
        product, reshapeWeight(builder, linear.getBias(), {heads, 1, depth}))};
  };
  return plan;
}

/// The bias of each head and channel, if `op` adds one to `y`; else null.
static Value addedBias(Operation *op, Value y, int64_t channelAxis) {
  if (!isa_and_present<AddOp>(op) || !isAffine(op, y, {1, channelAxis}))
    return nullptr;
  Value bias = op->getOperand(op->getOperand(0) == y);
  return productOf(shapeOf(bias)) == shapeOf(y)[1] * shapeOf(y)[channelAxis]
             ? bias
             : nullptr;
}

static bool unfold(MatmulOp op, function_ref<bool(Value)> chosen) {
  std::optional<Product> product = matchProduct(op);
  if (!product || rankOf(op) != 4 || !canRearrange(op))
    return false;
  auto &[data, weight] = product->operands;
  if (!weight.value.getDefiningOp<ConstOp>())
    std::swap(data, weight);
  ArrayRef<int64_t> stored = shapeOf(weight.value), given = shapeOf(data.value);
  if (!weight.value.getDefiningOp<ConstOp>() || stored.size() != 4 ||
      stored[0] != 1 || stored[1] < 2 || weight.summed != 3 ||
      !isa<FloatType>(elementTypeOf(op)) || given.size() < 3 ||
      given[given.size() - 3] != 1 || !canRearrange(data.value) ||
      (chosen && !chosen(weight.value)))
    return false;

  enum : uint8_t { Batch, Row, Input, Head, Channel };
  Extents sizes{shapeOf(op)[0], shapeOf(op)[data.free], stored[3], stored[1],
                stored[2]};
  Groups from(given.size()), to{{Batch}, {Head}, {}, {}};
  from[0] = {Batch};
  from[data.axes[data.free]] = to[data.free] = {Row};
  from[data.summed] = {Input};
  to[weight.free] = {Channel};

  Value bias = addedBias(soleUser(op), op, weight.free);
  Operation *last = bias ? soleUser(op) : op;
  IRRewriter rewriter(last);
  Builder builder(rewriter, last->getLoc());
  int64_t outputs = sizes[Head] * sizes[Channel];
  Value flat = builder.create<LinearOp>(
      {{"x",
        rearrange(builder, data.value, sizes, from, {{Batch}, {Row}, {Input}})},
       {"weight",
        reshapeWeight(builder, weight.value, {outputs, sizes[Input]})},
       {"bias", bias ? reshapeWeight(builder, bias, outputs) : nullptr}});
  substitute(
      rewriter, last,
      rearrange(builder, flat, sizes, {{Batch}, {Row}, {Head, Channel}}, to));
  return true;
}

void unfoldHeadProducts(Operation *root, function_ref<bool(Value)> chosen) {
  SmallVector<MatmulOp> products;
  root->walk([&](MatmulOp op) { products.push_back(op); });
  bool changed = false;
  for (MatmulOp op : products)
    changed |= unfold(op, chosen);
  if (changed)
    removeDeadOps(root);
}

} // namespace mil
