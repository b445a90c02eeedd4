//===- Compare.h - How far two sets of results differ ---------------------===//

#ifndef MIL_LIB_ENGINE_COMPARE_H
#define MIL_LIB_ENGINE_COMPARE_H

#include "lib/engine/InnerValues.h"
#include "lib/engine/Sample.h"

namespace mil {

/// One value, against the baseline's value of that name.
struct Difference {
  Place place;
  /// The L2 norm of the difference over the baseline's. Equal infinities agree,
  /// and so do two NaNs; any other that is not finite makes the error infinite.
  double relativeError = 0;
  double maxAbsoluteError = 0;
  /// The largest finite magnitude on each side.
  double baselineMagnitude = 0;
  double magnitude = 0;
  /// Why the two disagree whatever the tolerance, as when their shapes differ.
  std::string problem;

  bool exceeds(double tolerance) const {
    return !problem.empty() || relativeError > tolerance;
  }
};

struct Comparison {
  double tolerance = 0;
  /// The outputs and final states.
  std::vector<Difference> outputs;
  /// The inner values that share a name and a shape, in the baseline's order.
  std::vector<Difference> values;

  bool passed() const;
  /// The first inner value beyond the tolerance, or null.
  const Difference *firstDifference() const;
};

/// Checks each of `expected` against the output of its name.
Comparison compareOutputs(const TensorMap &outputs, const TensorMap &expected,
                          double tolerance);

/// Runs both on the sample. Inner values are fetched in batches, each with a
/// run of its own, so that a large model's fit in memory.
absl::StatusOr<Comparison> compareModels(const Engine::Models &baseline,
                                         const Engine::Models &other,
                                         const EngineOptions &options,
                                         const Sample &sample, double tolerance,
                                         const Progress &progress = nullptr);

} // namespace mil

#endif // MIL_LIB_ENGINE_COMPARE_H
