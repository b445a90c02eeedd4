//===- WeightRows.h - Cutting a weight in its own encoding ----------------===//

#ifndef MIL_PASSES_TRANSFORMS_WEIGHTROWS_H
#define MIL_PASSES_TRANSFORMS_WEIGHTROWS_H

#include "dialect/Builder.h"

namespace mil {

/// The number of which a cut along the first axis of `weight` must be a
/// multiple, so that it parts no block, group or byte. Nothing if the value is
/// no constant that can be cut.
std::optional<int64_t> rowGranule(mlir::Value weight);

/// Rows `begin` up to `end` of a dense or compressed constant.
mlir::FailureOr<mlir::Value> takeRows(Builder &builder, mlir::Value weight,
                                      int64_t begin, int64_t end);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_WEIGHTROWS_H
