//===- Sample.h - The arrays of one call, and timing it -------------------===//

#ifndef MIL_LIB_ENGINE_SAMPLE_H
#define MIL_LIB_ENGINE_SAMPLE_H

#include "lib/engine/Engine.h"

namespace mil {

struct Sample {
  TensorMap inputs;
  /// The states' values before the call; the others start as zeros.
  TensorMap states;
};

/// Picks from `arrays` what the engine takes, converted to its types.
absl::StatusOr<Sample> makeSample(const Engine &engine,
                                  const TensorMap &arrays);

/// The outputs of one call, with the final states.
absl::StatusOr<TensorMap> runSample(const Engine &engine, const Sample &sample);

/// Hears that `done` of `total` pieces of long work are finished.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct Benchmark {
  /// Each call's time, in order.
  std::vector<double> milliseconds;
  double medianMilliseconds = 0;
  double minMilliseconds = 0;
  /// As from `runSample`.
  TensorMap outputs;
};

/// Times `calls` calls after one to warm up, each from the sample's state.
absl::StatusOr<Benchmark> benchmark(const Engine &engine, const Sample &sample,
                                    unsigned calls,
                                    const Progress &progress = nullptr);

} // namespace mil

#endif // MIL_LIB_ENGINE_SAMPLE_H
