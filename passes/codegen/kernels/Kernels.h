//===- Kernels.h - The kinds of kernel ------------------------------------===//
//
// Each function adds to the plan the calls that do its job.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_KERNELS_H
#define MIL_PASSES_CODEGEN_KERNELS_KERNELS_H

#include "passes/codegen/kernels/Call.h"

namespace mil::codegen {

/// Whether `op` is a rounding to fp16 that the lowering marked as optional.
bool mayDropRounding(mlir::Operation *op);

/// Any nest: element-wise ops, copies, gathers and reductions.
void launchLoops(Unit &unit, const Nest &nest);

/// A nest with `windows` that is no product: a depthwise convolution or a pool.
void launchWindows(Unit &unit, const Nest &nest);

/// Whether a nest with `windows`, `right` and `columnLoop` is a convolution
/// that Winograd's method makes quicker.
bool suitsWinograd(const CodegenOptions &options, const Nest &nest);
/// Such a nest, whose `left` is fp32 with the channels innermost.
void launchWinograd(Unit &unit, const Nest &nest);

/// A nest with `left` and `right`. `left` is stored as fp32.
void launchProduct(Unit &unit, const Nest &nest);
/// The most rows for which a product decodes its weights in registers.
int64_t maxRowsInRegisters(const Target &target);

/// `softmax(scale * query * key' + mask) * value`. Each layout has the batch's
/// axes and then two more. `mask` may have no buffer.
struct Attention {
  Sizes batch;
  Size queries, keys, depth, valueDepth;
  double scale;
  View query, key, value, mask, destination;
  mlir::Operation *op;
};
/// Scratch memory is sized for heads up to this deep.
constexpr int64_t maxAttentionDepth = 16384;
/// Whether the matrices of `view` are row-major fp32 with no gaps.
bool hasDenseRows(const View &view, size_t batchRank, const Size &depth);
/// 1 if there are too few queries to lie along the lanes; else 0.
Size hasFewQueries(Unit &unit, const Attention &attention);
void launchFewQueryAttention(Unit &unit, const Attention &attention);
void launchPanelAttention(Unit &unit, const Attention &attention);

/// An op that runs in order on one thread: a scalar `scf.for`, or a `linalg` op
/// that is neither element-wise nor a plain reduction.
struct Sequential {
  struct Operand {
    View view;
    Sizes extents;
  };

  mlir::Operation *op;
  /// What it reads from outside, in the order of first use.
  llvm::MapVector<mlir::Value, Operand> tensors;
  llvm::MapVector<mlir::Value, const Expr *> scalars;
  /// For a `linalg` op.
  Sizes loopExtents;
  /// For each result, the memory that holds its first value and gets its last.
  std::vector<Operand> results;
};
void launchSequential(Unit &unit, const Sequential &sequential);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_KERNELS_H
