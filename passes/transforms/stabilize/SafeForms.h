//===- SafeForms.h - Formulas that stay in range --------------------------===//
//
// Each gives the results of the formula that it replaces, without the large or
// tiny values on the way that fp16 cannot hold.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_SAFEFORMS_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_SAFEFORMS_H

#include "passes/transforms/stabilize/Changes.h"

namespace mil {

/// What is known of a function's values. The defaults fear the worst.
struct Hazards {
  /// Whether fp16 cannot hold the value.
  std::function<bool(mlir::Value)> breaks = [](mlir::Value) { return true; };
  /// Whether an element may be above the limit.
  std::function<bool(mlir::Value, double)> mayExceed = [](mlir::Value, double) {
    return true;
  };
  /// Whether a norm with this epsilon may divide by too small a sum.
  std::function<bool(mlir::Value sum, double epsilon)> mayVanish =
      [](mlir::Value, double) { return true; };
};

/// Rewrites fp16 softplus, log-sum-exp, log-softmax, softmax and norms, whether
/// they are one op or spelled out. It needs no inputs and no weights, and
/// leaves its own results alone.
Changes applySafeForms(mlir::func::FuncOp function,
                       const Hazards &hazards = {});

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_SAFEFORMS_H
