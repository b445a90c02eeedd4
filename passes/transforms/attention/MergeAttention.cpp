//===- MergeAttention.cpp - One attention for each layer ------------------===//

#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/attention/Attention.h"
#include "passes/transforms/attention/Emitters.h"
#include "passes/transforms/attention/Matcher.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DEF_MERGEATTENTIONPASS
#include "passes/transforms/attention/MergeAttention.h.inc"

LogicalResult mergeAttention(func::FuncOp function,
                             const MergeOptions &options) {
  bool fuses =
      options.forCodegen || opsetHas<ScaledDotProductAttentionOp>(function);
  AttentionLayout layout =
      fuses ? AttentionLayout::Fused : AttentionLayout::Matmul;
  auto merge = [&](Builder &builder, const Attention &attention) -> Verdict {
    Arrangement arrangement(attention);
    bool isMerged = attention.layout == layout && attention.tiling.count == 1 &&
                    !attention.spellsOutSoftmax;
    if (isMerged &&
        (options.forCodegen ? isa<FusedAttentionOp>(attention.results.back())
                            : !arrangement.repeatsKeys))
      return {};
    return {fuses ? emitFused(builder, arrangement, options.forCodegen)
                  : emitTiles(builder, arrangement, layout, {}),
            /*offerPieces=*/true};
  };
  // Pieces that are spelled differently can be joined once each is merged.
  constexpr int mostSweeps = 4;
  for (int sweep = 0; sweep < mostSweeps; ++sweep)
    if (!rewriteAttentions(function, !options.forCodegen, merge))
      break;
  return success();
}

namespace {
struct MergeAttentionPass : impl::MergeAttentionPassBase<MergeAttentionPass> {
  void runOnOperation() override {
    if (failed(mergeAttention(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
