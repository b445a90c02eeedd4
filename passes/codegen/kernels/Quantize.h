//===- Quantize.h - Products in 16-bit integers ---------------------------===//
//
// Pairs of 16-bit products run at twice the rate of fp32. Each block of depth
// is scaled so that no value passes 32,767 and its L2 norm is at most 46,000;
// by Cauchy-Schwarz, a block's 32-bit sum then cannot overflow.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_CODEGEN_KERNELS_QUANTIZE_H
#define MIL_PASSES_CODEGEN_KERNELS_QUANTIZE_H

#include "passes/codegen/kernels/Balance.h"

namespace mil::codegen {

/// Longer blocks leave fewer bits for each value.
constexpr int64_t maxQuantizedDepth = 256;

/// The reciprocal of a block's largest magnitude, finite even for zeros.
Val normalizer(Val largest);

/// A buffer's rows as integers, and one scale for each block of each row.
struct QuantizedRows {
  Buffer *values, *scales;
  /// A row's length in `values`, padded with zeros.
  int64_t paddedLength;
  int64_t blocks;
};
QuantizedRows quantizeRows(Unit &unit, Buffer &source, int64_t length,
                           int64_t blockLength, const Balance &balance);

/// Quantizes each lane of `count` consecutive vectors at `source`, which has
/// room for one more. Writes pairs `pairStride` apart and returns the scales.
Val quantizeColumns(Emitter &e, Pointer source, Val count, int lanes,
                    Pointer pairs, int64_t pairStride);

/// `sum + left.low * right.low + left.high * right.high`, on `i32` lanes.
Val addPairProducts(const Target &target, Val left, Val right, Val sum);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_KERNELS_QUANTIZE_H
