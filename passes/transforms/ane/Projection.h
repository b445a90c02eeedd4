//===- Projection.h - Products that a 1x1 conv can compute ----------------===//

#ifndef MIL_PASSES_TRANSFORMS_ANE_PROJECTION_H
#define MIL_PASSES_TRANSFORMS_ANE_PROJECTION_H

#include "passes/transforms/ane/Placement.h"
#include "passes/transforms/transposes/Weights.h"

namespace mil {

/// `x` times a constant matrix of floats, and perhaps a bias.
struct Projection {
  mlir::Value x;
  /// These may have further axes of extent 1.
  mlir::Value weight, bias;
  /// Whether the weight is `[In, Out]`.
  bool isTransposed = false;
  /// Whether the features are on the axis before the last.
  bool isInputTransposed = false;
  bool isResultTransposed = false;

  Placement inputPlacement() const;
  Placement resultPlacement() const;
};

/// Matches a `linear`, a `conv` of width 1 along one axis, or a `matmul` with
/// the weight on either side. One whose only user adds a bias is matched at
/// that `add`.
std::optional<Projection> matchProjection(mlir::Operation *op,
                                          WeightTransposer &transposer);

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_ANE_PROJECTION_H
