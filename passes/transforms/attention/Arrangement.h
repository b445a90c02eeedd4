//===- Arrangement.h - An attention's rows as batches, heads and queries --===//

#ifndef MIL_PASSES_TRANSFORMS_ATTENTION_ARRANGEMENT_H
#define MIL_PASSES_TRANSFORMS_ATTENTION_ARRANGEMENT_H

#include "passes/transforms/attention/Description.h"
#include "passes/transforms/views/Materialize.h"

namespace mil {

/// What a mask is built for.
enum class MaskUse : uint8_t { Tiles, FusedOp, FusedOpWithoutTile };

/// Cuts the rows of an attention into indices, and says what each one is. An
/// emitter states its layout as groups of these indices.
struct Arrangement {
  explicit Arrangement(const Attention &given);

  /// Its views have one axis for each index of the rows.
  Attention attention;
  /// The indices along which keys or values vary, as one to three axes. The
  /// last axis is the key heads.
  Groups batch;
  /// The heads that share one key head.
  Extents group;
  Extents queries;
  /// Whether the program repeats the shared key heads by copying them.
  bool repeatsKeys = false;

  /// The two axes that come after the rows, in the views that have them.
  int64_t firstInner() const { return attention.rowRank(); }
  int64_t secondInner() const { return attention.rowRank() + 1; }
  /// The indices of all batch axes but the last.
  Extents outerBatch() const;
  int64_t extentOf(llvm::ArrayRef<int64_t> indices) const;

  /// The masks as one added mask, with `layout` as its axes and extent 1 where
  /// it is broadcast. For a fused op it has all keys, and may be a bool mask.
  /// For tiles, a mask that must select is given as it is.
  mlir::Value buildMask(Builder &builder, llvm::ArrayRef<Extents> layout,
                        MaskUse use) const;
  /// The attention's result, from one whose axes are `layout`, in which the
  /// value channels are `firstInner()`.
  mlir::Value buildResult(Builder &builder, mlir::Value value,
                          const Groups &layout) const;

private:
  /// The indices of each axis of the result.
  Groups resultAxes;
};

/// All of `lists`, one after another.
template <typename... Lists>
Extents chain(const Lists &...lists) {
  Extents result;
  (llvm::append_range(result, lists), ...);
  return result;
}

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ATTENTION_ARRANGEMENT_H
