//===- Cuts.h - Where to split a model ------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_CUTS_H
#define MIL_PASSES_TRANSFORMS_PARTITION_CUTS_H

#include "passes/transforms/partition/Caches.h"

namespace mil {

/// Exactly one of the first two is set.
struct SplitOptions {
  /// The number of parts.
  unsigned parts = 0;
  /// The size of a part's weight file, for the fewest parts that allow it.
  uint64_t maxBytes = 0;
  /// Whether each part declares only its own layers' share of a cache.
  bool sharesCaches = false;
};

/// A function's ops in order, and the part of each. Constants are left out, and
/// so are reads of a state that any part can repeat.
struct FunctionCuts {
  mlir::func::FuncOp function;
  std::vector<mlir::Operation *> ops;
  /// Part `i` has the ops from `bounds[i]` up to `bounds[i + 1]`.
  std::vector<size_t> bounds;

  llvm::ArrayRef<mlir::Operation *> opsOf(size_t part) const {
    return llvm::ArrayRef(ops).slice(bounds[part],
                                     bounds[part + 1] - bounds[part]);
  }
};

/// Among the cuts that give parts of nearly equal weight, picks those that the
/// fewest bytes cross. They fall between the same weights in all functions.
/// `caches` will be divided, so they cross no cut.
mlir::FailureOr<std::vector<FunctionCuts>>
chooseCuts(mlir::ModuleOp program, const SplitOptions &options,
           const Caches &caches = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_CUTS_H
