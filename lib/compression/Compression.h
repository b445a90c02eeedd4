//===- Compression.h - Palettes and integer scales for weights ------------===//
//
// Both methods take a finite fp16 or fp32 matrix, and treat each row apart. If
// the caller `isInterrupted`, the later rows are left as zeros.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_COMPRESSION_COMPRESSION_H
#define MIL_LIB_COMPRESSION_COMPRESSION_H

#include "lib/tensor/Tensor.h"

namespace mil {

struct Palettized {
  /// uint8, in the shape of the matrix.
  Tensor indices;
  /// `2^bits` entries of the matrix's type for each row.
  Tensor palettes;
  /// The relative L2 error of the matrix that these stand for.
  double error = 0;
};

/// Picks the palettes with the least squared error. Rows with no more distinct
/// values than a palette has entries lose nothing.
Palettized palettize(const Tensor &rows, int bits);

struct Quantized {
  /// int8 within the range of `bits`, in the shape of the matrix.
  Tensor data;
  /// A number of the matrix's type for each row, always positive.
  Tensor scales;
  /// An int8 for each row, which is 0 if `symmetric`.
  Tensor zeroPoints;
  double error = 0;
};

/// Picks for each row the best of several scales, from the one that spans its
/// range to some that clip its extremes.
Quantized quantize(const Tensor &rows, int bits, bool symmetric);

/// Packs uint8 or int8 numbers into a type of the same kind that holds them.
Tensor pack(const Tensor &bytes, DType type);

/// Whether a tensor holds neither an infinity nor a NaN.
bool isFinite(const Tensor &tensor);

} // namespace mil

#endif // MIL_LIB_COMPRESSION_COMPRESSION_H
