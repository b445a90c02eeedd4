//===- Blame.h - Traces damage back to the op that did it -----------------===//
//
// An overflow to +inf and a new NaN are failures at once. A zero or a -inf is
// only a suspect, which follows the value until it does harm or stops
// mattering.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_PASSES_NUMERICS_BLAME_H
#define MIL_PASSES_NUMERICS_BLAME_H

#include "lib/reference/Interpreter.h"
#include "passes/numerics/Deviation.h"
#include "passes/numerics/Drift.h"

namespace mil {

class Blame {
public:
  explicit Blame(double tolerance) : tolerance(tolerance) {}

  /// Forgets the last sample's values, but not its failures.
  void startSample(unsigned index);
  /// Follows result `index` of an op that has run in fp16.
  void observe(const reference::Step &step, unsigned index,
               const Deviation &deviation);
  /// Follows an op that gives a list or writes a state.
  void pass(mlir::Operation *op);
  /// The value is an output or a state with this final error. Gives whether an
  /// op made an infinity that reached it.
  bool settle(mlir::Value value, double error);

  /// The largest error among the operands of `op`.
  double operandError(mlir::Operation *op) const;
  const Failure *failureOf(mlir::Value value) const;

private:
  using Suspect = std::shared_ptr<Failure>;

  struct Trail {
    double error = 0;
    /// The underflow behind zeros that the baseline lacks.
    Suspect zeros;
    /// What is behind infinities, NaNs or an error beyond the tolerance.
    Suspect damage;
    /// Whether the damage includes infinities or NaNs.
    bool isBroken = false;

    void merge(const Trail &other);
  };

  Trail trailOf(mlir::Value value) const;
  Trail trailInto(mlir::Operation *op) const;
  Suspect suspect(FailureKind kind, const reference::Step &step, unsigned index,
                  int64_t count) const;
  Suspect explainNonFinite(const reference::Step &step, unsigned index,
                           const Deviation &deviation, const Trail &before);
  void convict(const Suspect &suspect);

  double tolerance;
  unsigned sample = 0;
  llvm::DenseMap<mlir::Value, Trail> trails;
  llvm::DenseMap<mlir::Value, Suspect> failures;
};

} // namespace mil

#endif // MIL_PASSES_NUMERICS_BLAME_H
