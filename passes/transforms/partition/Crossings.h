//===- Crossings.h - What each place in a function costs as a cut ---------===//

#ifndef MIL_PASSES_TRANSFORMS_PARTITION_CROSSINGS_H
#define MIL_PASSES_TRANSFORMS_PARTITION_CROSSINGS_H

#include "passes/transforms/partition/Caches.h"

namespace mil {

/// A function as a row of ops, with a place before each and after the last.
struct Crossings {
  /// `caches` will be divided among the parts.
  Crossings(mlir::func::FuncOp function, const Caches &caches);

  /// Without constants, and without the reads of a state that any part can
  /// repeat.
  std::vector<mlir::Operation *> ops;
  /// The bytes that are computed before each place and used after it; infinite
  /// if some cannot pass between models. Inputs go straight to the part that
  /// needs them.
  std::vector<double> bytes;
  /// Whether a cut there would break a rule of Core ML, or part a layer from
  /// its rows of a cache.
  std::vector<bool> isUnwanted;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_PARTITION_CROSSINGS_H
