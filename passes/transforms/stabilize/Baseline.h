//===- Baseline.h - What a function gave before a pass --------------------===//

#ifndef MIL_PASSES_TRANSFORMS_STABILIZE_BASELINE_H
#define MIL_PASSES_TRANSFORMS_STABILIZE_BASELINE_H

#include "passes/numerics/Probe.h"
#include "passes/numerics/Runner.h"
#include "passes/numerics/Samples.h"

namespace mil {

/// The results of a function, as it is now, with nothing rounded to fp16. It
/// keeps those of the first samples, and computes the others again when asked.
class Baseline {
public:
  /// Runs every sample, and stops at the first that gives NaN. `samples` must
  /// outlive the result.
  static mlir::FailureOr<std::unique_ptr<Baseline>>
  take(const FunctionSamples &samples);

  /// If there is such a sample, the baseline is of no other use.
  std::optional<size_t> sampleWithNaN() const { return broken; }

  /// Runs what the function has since become, in fp16. Gives the relative L2
  /// error of each output and state, for each sample.
  mlir::FailureOr<std::vector<std::vector<double>>>
  measureErrors(mlir::func::FuncOp changed) const;

private:
  explicit Baseline(const FunctionSamples &samples)
      : samples(samples), copy(samples.function) {}

  const FunctionSamples &samples;
  Probe copy;
  Runner run;
  std::vector<std::vector<Tensor>> kept;
  std::optional<size_t> broken;
};

} // namespace mil

#endif // MIL_PASSES_TRANSFORMS_STABILIZE_BASELINE_H
