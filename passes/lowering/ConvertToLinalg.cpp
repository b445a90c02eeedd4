//===- ConvertToLinalg.cpp - From mil to upstream dialects ----------------===//

#include "dialect/Program.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/Pass.h"
#include "passes/lowering/Lowering.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL_CONVERTMILTOLINALG
#define GEN_PASS_DEF_CONVERTMILTOLINALG
#include "passes/lowering/ConvertToLinalg.h.inc"

/// MIL's own attributes are made of MIL's types, which upstream cannot parse.
static void dropMILAttributes(Operation *op) {
  for (NamedAttribute attribute : llvm::to_vector(op->getDiscardableAttrs()))
    if (attribute.getName().strref().starts_with("mil."))
      op->removeDiscardableAttr(attribute.getName());
}

static void spellLabelsAsStrings(func::FuncOp function) {
  for (unsigned result : llvm::seq(function.getNumResults())) {
    auto labels =
        function.getResultAttrOfType<AggregateAttr>(result, labelsAttrName);
    if (!labels)
      continue;
    SmallVector<StringRef> strings;
    for (Attribute label : labels.getElements())
      llvm::append_range(
          strings, cast<DenseStringElementsAttr>(label).getRawStringData());
    function.setResultAttr(result, labelsAttrName,
                           Builder(function).getStrArrayAttr(strings));
  }
}

/// Upstream's `expand-strided-metadata` crashes where one axis expands into
/// several dynamic ones, so those become the more general `tensor.reshape`.
static void generalizeExpansions(func::FuncOp function) {
  IRRewriter rewriter(function);
  function.walk([&](tensor::ExpandShapeOp op) {
    auto isDynamic = [&](int64_t axis) {
      return op.getType().isDynamicDim(axis);
    };
    if (llvm::none_of(op.getReassociationIndices(),
                      [&](ArrayRef<int64_t> group) {
                        return llvm::count_if(group, isDynamic) > 1;
                      }))
      return;
    rewriter.setInsertionPoint(op);
    Value shape = tensor::FromElementsOp::create(
        rewriter, op.getLoc(),
        getValueOrCreateConstantIndexOp(rewriter, op.getLoc(),
                                        op.getMixedOutputShape()));
    rewriter.replaceOpWithNewOp<tensor::ReshapeOp>(op, op.getType(),
                                                   op.getSrc(), shape);
  });
}

namespace {
struct ConvertToLinalg : impl::ConvertMILToLinalgBase<ConvertToLinalg> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    insertLoweredDialects(registry);
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (failed(lowerToLinalg(function, {roundResults, keepForCodegen})))
        return signalPassFailure();
      // The ops that are kept still need their opset.
      if (keepForCodegen)
        continue;
      dropMILAttributes(function);
      spellLabelsAsStrings(function);
      generalizeExpansions(function);
    }
    dropMILAttributes(getOperation());
  }
};
} // namespace

} // namespace mil
