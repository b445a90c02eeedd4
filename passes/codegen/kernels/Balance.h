//===- Balance.h - Evens out the channels of a product --------------------===//
//
// Integers round a block by its largest values. In a language model a few
// channels are thousands of times larger than the rest and meet small weights,
// so they would take the bits of the channels that make the result. Each
// channel of the weight is therefore divided by its root mean square over the
// columns, and that of the other operand is multiplied by it. The product is
// the same, and each value is now as large as its share of the result.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_BALANCE_H
#define MIL_PASSES_CODEGEN_KERNELS_BALANCE_H

#include "passes/codegen/kernels/Product.h"

namespace mil::codegen {

/// Tells which factors go with a row of the left operand's buffer.
struct ChannelGroup {
  /// Row `r` is in group `r / rowStride % count`.
  Size rowStride, count;
  /// How far apart the factors of two groups lie.
  int64_t tableStride;
};

/// Both tables follow the weight's depth, padded to whole chunks, for each
/// point of the batch.
struct Balance {
  /// The left operand is multiplied by `factors`, and the weight by `inverses`.
  View factors, inverses;
  int64_t paddedDepth;
  llvm::SmallVector<ChannelGroup> groups;
};

/// 1 if each row of the left operand meets only one point of the batch, or all
/// of them, as a balance needs; else 0.
Size canBalance(PlanBuilder &builder, const Product &product);

/// Adds the launches that fill the tables in the first call. `product` comes
/// from `matchInt16Product`.
Balance balanceChannels(Unit &unit, const Product &product);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_BALANCE_H
