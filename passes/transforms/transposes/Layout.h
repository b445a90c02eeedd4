//===- Layout.h - The order in which a value's axes are stored ------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_LAYOUT_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_LAYOUT_H

#include "dialect/Builder.h"
#include "dialect/ops/Geometry.h"

namespace mil {

/// A permutation: axis `i` of what is stored is axis `layout[i]` of the value.
using Layout = Extents;

Layout identityLayout(int64_t rank);
/// `layout` with its last two axes exchanged.
Layout swapLastTwo(Layout layout);
/// Whether two layouts of `value` differ only in where axes of extent 1 are.
bool sameOrder(mlir::Value value, llvm::ArrayRef<int64_t> a,
               llvm::ArrayRef<int64_t> b);

/// Whether they also give it one shape, so that no op lies between them.
bool sameStorage(mlir::Value value, llvm::ArrayRef<int64_t> a,
                 llvm::ArrayRef<int64_t> b);

/// Whether a `reshape` can spell any grouping of the value's axes.
bool canRearrange(mlir::Value value);

/// A value as one that no transpose gives, in some layout.
struct Transposed {
  mlir::Value base;
  Layout layout;
};
Transposed stripTransposes(mlir::Value value);

/// `value` in `layout`, by at most one transpose of its base.
mlir::Value inLayout(Builder &builder, mlir::Value value,
                     llvm::ArrayRef<int64_t> layout);
mlir::RankedTensorType typeInLayout(mlir::Value value,
                                    llvm::ArrayRef<int64_t> layout);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_LAYOUT_H
