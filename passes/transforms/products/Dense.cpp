//===- Dense.cpp - Products that mix the channels of each position --------===//

#include "passes/transforms/products/Dense.h"

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Defaults.h"
#include "dialect/Names.h"
#include "dialect/Types.h"
#include "dialect/ops/Checks.h"
#include "dialect/ops/Geometry.h"
#include "lib/reference/Evaluator.h"
#include "passes/transforms/Affine.h"
#include "passes/transforms/compression/Selection.h"

#include <numeric>

using namespace mlir;

namespace mil {

static bool isPointwise(ConvOp conv) {
  return conv.getGroupsValue() == 1 &&
         productOf(shapeOf(conv.getWeight()).drop_front(2)) == 1 &&
         conv.getPadTypeValue() &&
         (conv.getPadTypeValue() != "custom" || !conv.getPad() ||
          matchSplat(conv.getPad()) == 0);
}

std::optional<DenseProduct> matchDenseProduct(Operation *op) {
  auto conv = dyn_cast_if_present<ConvOp>(op);
  if (conv ? !isPointwise(conv) : !isa_and_present<LinearOp>(op))
    return std::nullopt;
  Value x = argumentOf(op, "x");
  DenseProduct product{op, x, argumentOf(op, "weight"), argumentOf(op, "bias"),
                       conv ? 1 : rankOf(x) - 1};
  Type type = elementTypeOf(x);
  if (!isa<FloatType>(type) || !isConstant(product.weight) ||
      elementTypeOf(product.weight) != type ||
      productOf(shapeOf(product.weight)) < 1 ||
      shapeOf(x)[product.axis] != shapeOf(product.weight)[1] ||
      (product.bias && (!product.bias.getDefiningOp<ConstOp>() ||
                        elementTypeOf(product.bias) != type)))
    return std::nullopt;
  return product;
}

FailureOr<Tensor> DenseProduct::biasWithout(ArrayRef<double> shift) const {
  FailureOr<Tensor> stored = evaluateConstant(weight);
  if (failed(stored))
    return failure();
  Tensor matrix = stored->cast(DType::Fp32);
  int64_t outputs = shapeOf(weight)[0];
  Affine affine{std::vector(outputs, 1.0), {}};
  for (int64_t row : llvm::seq(outputs))
    affine.shift.push_back(
        std::inner_product(shift.begin(), shift.end(),
                           &matrix.as<float>()[row * shift.size()], 0.0));
  releaseStorage(weight);
  return applyAffine(affine, bias, 0, tensorTypeOf(weight).clone(outputs));
}

bool isZeroBias(Value bias) {
  return !bias || isDefaultBias(bias) || matchSplat(bias) == 0;
}

FailureOr<Operation *> setBias(Operation *product, const Tensor &bias) {
  IRRewriter rewriter(product);
  Builder build(rewriter, product->getLoc());
  FailureOr<Value> value = bias ? build.constant(bias) : Value();
  if (failed(value))
    return failure();
  Operation *biased =
      build.recreate(product, {{"bias", *value}}, product->getResultTypes());
  replace(rewriter, product, biased->getResults());
  return biased;
}

void forgetName(Operation *op) { op->setLoc(sourceLoc(op->getLoc())); }

} // namespace mil
