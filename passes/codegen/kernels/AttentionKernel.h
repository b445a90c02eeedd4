//===- AttentionKernel.h - Attention, a running softmax -------------------===//
//
// Keys are taken a block at a time, and earlier sums are rescaled when the
// largest score grows, so the scores never exist whole.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_ATTENTIONKERNEL_H
#define MIL_PASSES_CODEGEN_KERNELS_ATTENTIONKERNEL_H

#include "passes/codegen/kernels/Kernels.h"

namespace mil::codegen {

/// The arguments and items that both kernels have.
class AttentionKernel {
protected:
  /// An item is `width` queries of one head.
  AttentionKernel(Unit &unit, const Attention &attention, llvm::StringRef kind,
                  int64_t width);

  /// One head's matrix.
  struct Matrix {
    Pointer start;
    Val rowStride, columnStride;
    Pointer at(Val row, Val column) const {
      return start + (row * rowStride + column * columnStride);
    }
  };

  void launch(llvm::function_ref<void(Emitter &)> emit) {
    call.launch(work, emit);
  }
  void forEachPanel(
      Emitter &e,
      llvm::function_ref<void(const Vals &batch, Val firstQuery)> body) const;
  /// Hands `body` the keys, `most` at a time. Under `fast`, a block ends with
  /// the last key that the mask lets any of the item's queries see.
  void
  forEachBlock(Emitter &e, const Vals &batch, Val firstQuery, int64_t most,
               llvm::function_ref<void(Val firstKey, Val count)> body) const;
  static Matrix matrixOf(Emitter &e, const Access &access, const Vals &batch);
  static int64_t longest(Param depth) {
    return depth.argument < 0 ? depth.value : maxAttentionDepth;
  }
  /// A finite first maximum keeps a wholly masked block from giving -inf -
  /// -inf.
  static Val lowestScore(Emitter &e);
  /// With no keys the result is an empty sum, not 0 / 0.
  Val divisor(Emitter &e, Val total) const {
    return select(e[keys] > 0, total, total.like(1));
  }
  /// e^x for x <= 0. It gives 0 below the normal numbers, and keeps NaN.
  static Val expOfNegative(Val x);

  int lanes;
  int64_t width;
  double scale;
  bool hasMask;
  Param queries, keys, depth, valueDepth;
  Access query, key, value, mask, destination;

  Call call;

private:
  Val countVisible(Emitter &e, const Vals &batch, Val firstQuery, Val firstKey,
                   Val count) const;

  bool skipsHiddenKeys;
  Work work;
  llvm::SmallVector<Param> itemExtents;
};

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_ATTENTIONKERNEL_H
