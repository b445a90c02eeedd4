//===- MovingCache.h - A cache whose position is a length -----------------===//

#ifndef MIL_PASSES_ANALYSIS_MOVINGCACHE_H
#define MIL_PASSES_ANALYSIS_MOVINGCACHE_H

#include "dialect/Ops.h"

#include <optional>

namespace mil {

struct InputAxis {
  unsigned input;
  int64_t axis;

  bool operator==(const InputAxis &) const = default;
};

/// A function that writes its new tokens to states at `total - tokens`, where
/// both numbers are extents of its inputs.
struct MovingCache {
  /// The first such write.
  SliceUpdateOp write;
  /// The axes that count all tokens, cached and new: at least the mask's last.
  llvm::SmallVector<InputAxis> total;
  /// Those that count the new ones, unless the function fixes their number.
  llvm::SmallVector<InputAxis> tokens;
  std::optional<int64_t> fixedTokens;
  /// How many tokens the shortest such state holds.
  int64_t capacity;
};

std::optional<MovingCache> findMovingCache(mlir::func::FuncOp function);

/// The operand that says where `op` updates a state's value, or null.
mlir::Value stateWritePosition(mlir::Operation *op);

} // namespace mil

#endif // MIL_PASSES_ANALYSIS_MOVINGCACHE_H
