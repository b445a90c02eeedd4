//===- Attribution.h - Whose rounding an output's error is ----------------===//
//
// An op's own error does not say how much of it reaches an output: that depends
// on what the later ops magnify. So the outputs' squared error is handed back
// along the graph. Each op keeps the part that its rounding explains, and
// divides the rest among its operands by the error that each brought. This is
// an estimate, which takes errors as independent.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_NUMERICS_ATTRIBUTION_H
#define MIL_PASSES_NUMERICS_ATTRIBUTION_H

#include "passes/numerics/Drift.h"

namespace mil {

struct Contribution {
  /// An fp16 value, whose rounding would go if the ops around it were in fp32.
  mlir::Value value;
  /// Of the squared error of the outputs and states.
  double share = 0;
};

/// Every fp16 value that `drift` has measured, from the largest share down.
/// Outputs with less error than `ignored` do not count.
std::vector<Contribution> attributeError(mlir::func::FuncOp function,
                                         const Drift &drift, double ignored);

} // namespace mil

#endif // MIL_PASSES_NUMERICS_ATTRIBUTION_H
