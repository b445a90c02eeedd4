//===- Weights.h - Chooses how a product's weight is packed ---------------===//

#ifndef MIL_PASSES_CODEGEN_PLAN_WEIGHTS_H
#define MIL_PASSES_CODEGEN_PLAN_WEIGHTS_H

#include "passes/codegen/plan/Unit.h"

namespace mil::codegen {

/// The elements of a `Buffer`'s constant, expanded if it is compressed.
mlir::FailureOr<Tensor> denseValueOf(mlir::Value constant);

/// `scales * (palette[codes] - zeros)`, where all but the codes may be absent.
struct Compressed {
  Tensor codes, palette, scales, zeros;
  int entries = 0;
  /// How many tables, and how many scales, there are along each axis.
  Shape tableGroups, scaleGroups;
  bool isHalf = false;
};

/// The parts of a constant that is stored in this form.
std::optional<Compressed> readCompressed(Unit &unit, mlir::Value constant);

struct PackedWeight {
  int32_t slot;
  StripFormat format;
};

/// Whether `view`, along these loops of a nest, is the same part of a constant
/// in every call, and is no larger than the constant.
bool isPackable(const View &view, llvm::ArrayRef<Size> extents,
                llvm::ArrayRef<unsigned> loops);

/// Plans the packing of `view`: a matrix of `depth` by `column` for each point
/// of `batch`. The three hold loops of a nest with these extents. With
/// `mayRoundPalette`, its entries may become 16-bit integers, or fp16.
PackedWeight packWeight(Unit &unit, const View &view,
                        llvm::ArrayRef<Size> extents,
                        llvm::ArrayRef<unsigned> batch, unsigned column,
                        llvm::ArrayRef<unsigned> depth, bool mayRoundPalette);

} // namespace mil::codegen

#endif // MIL_PASSES_CODEGEN_PLAN_WEIGHTS_H
