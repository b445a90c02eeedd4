//===- Dequantize.cpp - Expands compressed weights ------------------------===//

#include "dialect/Builder.h"
#include "dialect/Constants.h"
#include "dialect/Names.h"
#include "lib/reference/Evaluator.h"
#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/compression/Selection.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_DEQUANTIZEPASS
#define GEN_PASS_DEF_DEQUANTIZEPASS
#include "passes/transforms/compression/Compression.h.inc"

namespace {

FailureOr<TypedAttr> expand(Value weight) {
  FailureOr<Tensor> dense = evaluateConstant(weight);
  if (failed(dense))
    return failure();
  releaseStorage(weight);
  return storeTensor(weight.getLoc(), *dense);
}

struct DequantizePass : impl::DequantizePassBase<DequantizePass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<Value> weights = selectWeights(
        getOperation(), {names, exclude, minSize, maxSize},
        [](Value value) { return !value.getDefiningOp<ConstOp>(); });
    DenseMap<std::pair<Attribute, unsigned>, TypedAttr> expanded;
    for (Value weight : weights) {
      Operation *op = weight.getDefiningOp();
      TypedAttr &dense =
          expanded[{constantKey(op), cast<OpResult>(weight).getResultNumber()}];
      if (!dense) {
        FailureOr<TypedAttr> stored = expand(weight);
        if (failed(stored))
          return signalPassFailure();
        dense = *stored;
      }
      OpBuilder builder(op);
      Value constant = ConstOp::create(
          builder, namedLoc(op->getLoc(), nameOf(weight), opNameOf(op)), dense);
      weight.replaceUsesWithIf(constant, [](OpOperand &use) {
        return !use.getOwner()->hasTrait<Constexpr>();
      });
    }
    removeDeadOps(getOperation());
    getOperation().walk(updateResultTypes);
  }
};

} // namespace
} // namespace mil
