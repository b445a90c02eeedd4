//===- Stakes.h - How much a finding about speed matters ------------------===//

#ifndef MIL_PASSES_LINT_STAKES_H
#define MIL_PASSES_LINT_STAKES_H

#include "passes/lint/Rules.h"

namespace mil::lint {

/// Either the bytes or the FLOPs that a finding concerns.
struct Stake {
  double bytes = 0;
  double flops = 0;
  /// Of all the bytes, or all the FLOPs, of one call of its function.
  double share = 0;
};

class Stakes {
public:
  Stake of(const Hit &hit);

private:
  llvm::DenseMap<mlir::Operation *, Stake> totals;
};

/// The bytes of a tensor on the Neural Engine, which holds each float as fp16.
/// A flexible extent counts as 64.
double nominalBytes(mlir::Value value);

} // namespace mil::lint

#endif // MIL_PASSES_LINT_STAKES_H
