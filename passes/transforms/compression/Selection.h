//===- Selection.h - The weights that options pick ------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_COMPRESSION_SELECTION_H
#define MIL_PASSES_TRANSFORMS_COMPRESSION_SELECTION_H

#include "dialect/Ops.h"

namespace mil {

struct Selection {
  /// The values of a pass with the options of `WeightSelection`.
  llvm::ArrayRef<std::string> names;
  llvm::ArrayRef<std::string> exclude;
  uint64_t minSize = 0;
  uint64_t maxSize = 0;
};

/// The constants that `selection` picks among those that `isCandidate` accepts,
/// in order. Parts of a compressed weight are no candidates, and neither are
/// constants whose weight file is absent. A name that matches none is reported.
llvm::SmallVector<mlir::Value>
selectWeights(mlir::ModuleOp program, const Selection &selection,
              llvm::function_ref<bool(mlir::Value)> isCandidate);

/// Whether only products and embedding lookups read the constant. These spread
/// its errors over many terms. In another table, such as a mask, a bias or the
/// positions, each element counts, and their sizes may be far apart.
bool isWeight(mlir::Value constant);

/// Drops the resident pages of the blobs behind a constant.
void releaseStorage(mlir::Value constant);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_COMPRESSION_SELECTION_H
