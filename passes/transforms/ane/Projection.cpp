//===- Projection.cpp - Products that a 1x1 conv can compute --------------===//

#include "passes/transforms/ane/Projection.h"

#include "dialect/Constants.h"
#include "dialect/Types.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/ane/Kernels.h"
#include "passes/transforms/products/Dense.h"

using namespace mlir;

namespace mil {

Placement Projection::inputPlacement() const {
  return placementForConv(x, isInputTransposed);
}

Placement Projection::resultPlacement() const {
  return isInputTransposed == isResultTransposed
             ? inputPlacement()
             : transposed(inputPlacement(), rankOf(x));
}

static bool isMatrix(Value value) {
  return isConstant(value) && rankOf(value) == 2;
}

static std::optional<Projection> matchMatmul(MatmulOp op,
                                             WeightTransposer &transposer) {
  if (!hasKnownParameters(op))
    return std::nullopt;
  bool flagX = *op.getTransposeXValue(), flagY = *op.getTransposeYValue();
  Projection projection;
  if (isMatrix(op.getY()))
    projection = {op.getX(), op.getY(), nullptr, !flagY, flagX, false};
  else if (isMatrix(op.getX()))
    projection = {op.getY(), op.getX(), nullptr, flagX, !flagY, true};
  else
    return std::nullopt;
  // A vector has only its features, whatever the flags say.
  if (rankOf(projection.x) == 1)
    projection.isInputTransposed = projection.isResultTransposed = false;
  Value weight = projection.weight;
  if (elementTypeOf(projection.x) != elementTypeOf(op) ||
      (projection.isTransposed &&
       !(weight.hasOneUse() && transposer.canTranspose(weight) &&
         requireWeights(weight))))
    return std::nullopt;
  return projection;
}

/// The constant that the only user of `product` adds to each feature.
static Value findBias(MatmulOp product, const Projection &projection) {
  auto add =
      product->hasOneUse() ? dyn_cast<AddOp>(*product->user_begin()) : nullptr;
  if (!add || add.getType() != product.getType() ||
      add->getBlock() != product->getBlock())
    return nullptr;
  Value bias = add.getX() == product.getResult() ? add.getY() : add.getX();
  int64_t features = shapeOf(projection.weight)[projection.isTransposed];
  int64_t axis = rankOf(bias) - 1 - projection.isResultTransposed;
  bool isBias = bias.getDefiningOp<ConstOp>() && axis >= 0 &&
                elementTypeOf(bias) == elementTypeOf(projection.weight) &&
                shapeOf(bias)[axis] == features &&
                productOf(shapeOf(bias)) == features;
  return isBias ? bias : nullptr;
}

static std::optional<Projection> matchProduct(Operation *op,
                                              WeightTransposer &transposer) {
  if (auto linear = dyn_cast<LinearOp>(op))
    return Projection{linear.getX(), linear.getWeight(), linear.getBias()};
  if (auto conv = dyn_cast<ConvOp>(op);
      conv && rankOf(conv) == 3 && matchDenseProduct(conv) &&
      (!conv.getStrides() || matchInt(conv.getStrides()) == 1))
    return Projection{
        conv.getX(), conv.getWeight(), conv.getBias(), false, true, true};
  if (auto matmul = dyn_cast<MatmulOp>(op)) {
    std::optional<Projection> projection = matchMatmul(matmul, transposer);
    return projection && !findBias(matmul, *projection) ? projection
                                                        : std::nullopt;
  }
  if (!isa<AddOp>(op))
    return std::nullopt;
  for (Value operand : op->getOperands())
    if (auto matmul = operand.getDefiningOp<MatmulOp>())
      if (std::optional<Projection> projection =
              matchMatmul(matmul, transposer);
          projection && (projection->bias = findBias(matmul, *projection)))
        return projection;
  return std::nullopt;
}

std::optional<Projection> matchProjection(Operation *op,
                                          WeightTransposer &transposer) {
  std::optional<Projection> projection = matchProduct(op, transposer);
  if (!projection)
    return std::nullopt;
  for (Value value : {projection->x, projection->weight, projection->bias})
    if (value && (!isa<FloatType>(elementTypeOf(value)) ||
                  llvm::is_contained(shapeOf(value), 0)))
      return std::nullopt;
  return tensorTypeOf(projection->weight).hasStaticShape() &&
                 Kernels::accepts(projection->weight)
             ? projection
             : std::nullopt;
}

} // namespace mil
