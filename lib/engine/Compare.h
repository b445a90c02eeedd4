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
  /// In dB, with the baseline's largest magnitude as the peak.
  double psnr = 0;
  double cosine = 0;
  /// For logits and probabilities: the mean KL divergence from the baseline,
  /// and the share of distributions with the same likeliest class.
  std::optional<double> divergence;
  std::optional<double> top1;
  /// All the above take the samples together. This is the one with the largest
  /// relative error, which decides whether the value is within a tolerance.
  size_t worstSample = 0;
  double worstError = 0;

  bool exceeds(double tolerance) const {
    return !problem.empty() || std::max(relativeError, worstError) > tolerance;
  }
};

struct Comparison {
  double tolerance = 0;
  /// The outputs and final states.
  std::vector<Difference> outputs;
  /// The inner values that share a name and a shape, in the baseline's order.
  std::vector<Difference> values;
  size_t samples = 1;

  bool passed() const;
  /// The first inner value beyond the tolerance, or null.
  const Difference *firstDifference() const;
};

/// Checks each of `expected` against the output of its name.
Comparison compareOutputs(const TensorMap &outputs, const TensorMap &expected,
                          double tolerance);

struct CompareRequest {
  size_t samples = 0;
  std::function<absl::StatusOr<Sample>(size_t index)> readSample;
  double tolerance = 2e-2;
  /// Whether to compare those too, on the sample whose outputs differ the most.
  /// They are fetched in batches, each with runs of its own, so that a large
  /// model's fit in memory.
  bool innerValues = false;
  /// Patterns for outputs that are logits, beside those that `givesLogits`
  /// finds.
  std::vector<std::string> logits;
};

/// The outputs cost one run of each model for each sample.
absl::StatusOr<Comparison> compareModels(const Engine::Models &baseline,
                                         const Engine::Models &other,
                                         const EngineOptions &options,
                                         const CompareRequest &request,
                                         const Progress &progress = nullptr);
/// On one sample, with the inner values.
absl::StatusOr<Comparison> compareModels(const Engine::Models &baseline,
                                         const Engine::Models &other,
                                         const EngineOptions &options,
                                         const Sample &sample, double tolerance,
                                         const Progress &progress = nullptr);

} // namespace mil

#endif // MIL_LIB_ENGINE_COMPARE_H
