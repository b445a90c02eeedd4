//===- MergeAttention.cpp - One attention for each layer ------------------===//

#include "mlir/Pass/Pass.h"
#include "passes/transforms/Rewriting.h"
#include "passes/transforms/attention/Attention.h"
#include "passes/transforms/attention/Emitters.h"
#include "passes/transforms/attention/Matcher.h"
#include "passes/transforms/views/Trace.h"

using namespace mlir;

namespace mil {

#define GEN_PASS_DECL_MERGEATTENTIONPASS
#define GEN_PASS_DEF_MERGEATTENTIONPASS
#include "passes/transforms/attention/MergeAttention.h.inc"

/// The masks that other layers use too, in each layout that they pass through.
static SmallVector<Value> sharedMasks(const Attention &attention) {
  SmallVector<Value> shared;
  for (const Mask &mask : attention.masks) {
    SmallVector<View, 0> steps = trace(mask.view);
    if (llvm::any_of(steps, [](const View &step) {
          return step.source && step.source.hasNUsesOrMore(2);
        }))
      for (const View &step : steps)
        if (step.source)
          shared.push_back(step.source);
  }
  return shared;
}

static Verdict merge(Builder &builder, Attention attention,
                     const MergeOptions &options) {
  if (options.dropsQuantization)
    attention.roundings = {};
  Operation *result = attention.results.front();
  Arrangement arrangement(attention);
  auto isAlready = [&](AttentionLayout layout) {
    return attention.layout == layout && attention.tiling.count == 1 &&
           !attention.spellsOutSoftmax && !arrangement.repeatsKeys;
  };
  if (options.forCodegen)
    return isa<FusedAttentionOp>(attention.results.back()) &&
                   attention.tiling.count == 1
               ? Verdict()
               : Verdict{emitFused(builder, arrangement, options),
                         /*offerPieces=*/true};

  std::optional<Trial> trial;
  if (options.accounting)
    trial.emplace(result, *options.accounting, sharedMasks(attention));
  auto accepts = [&](Value form) {
    return trial ? trial->pays(form) : form != nullptr;
  };
  if (opsetHas<ScaledDotProductAttentionOp>(result)) {
    if (isAlready(AttentionLayout::Fused))
      return {};
    if (Value fused = emitFused(builder, arrangement, options); accepts(fused))
      return {fused};
    if (!trial && !attention.roundings.any())
      return {.offerPieces = true};
  }
  if (isAlready(AttentionLayout::Matmul))
    return {};
  Value batched = emitTiles(builder, arrangement, AttentionLayout::Matmul, {});
  return {accepts(batched) ? batched : nullptr, /*offerPieces=*/true};
}

LogicalResult mergeAttention(func::FuncOp function,
                             const MergeOptions &options) {
  auto rewrite = [&](Builder &builder, const Attention &attention) {
    return merge(builder, attention, options);
  };
  // Pieces that are spelled differently can be joined once each is merged.
  constexpr int mostSweeps = 4;
  for (int sweep = 0; sweep < mostSweeps; ++sweep)
    if (!rewriteAttentions(function, !options.forCodegen, rewrite))
      break;
  return success();
}

namespace {
struct MergeAttentionPass : impl::MergeAttentionPassBase<MergeAttentionPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(mergeAttention(getOperation(),
                              {.dropsQuantization = dropQuantization})))
      signalPassFailure();
  }
};
} // namespace

} // namespace mil
