//===- Heads.h - Projections that give each head's rows directly ----------===//
//
// The fused attention op has no flags, and wants (B, H, S, D). A `matmul` of
// (B, 1, S, C) by the weight of a `linear`, read as (1, H, D, C), gives just
// that, with no reshape or transpose after it.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_TRANSPOSES_HEADS_H
#define MIL_PASSES_TRANSFORMS_TRANSPOSES_HEADS_H

#include "passes/transforms/transposes/Relayout.h"

namespace mil {

/// For a reshape that cuts the result of a `linear` into heads.
std::optional<Relayout> planHeadProduct(const LayoutRequest &request);

/// Writes such products as `linear` again, for passes that need a matrix: all
/// of them, or those whose weight is `chosen`.
void unfoldHeadProducts(mlir::Operation *root,
                        llvm::function_ref<bool(mlir::Value)> chosen = nullptr);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_TRANSPOSES_HEADS_H
