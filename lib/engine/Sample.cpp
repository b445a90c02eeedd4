//===- Sample.cpp - The arrays of one call, and timing it -----------------===//

#include "lib/engine/Sample.h"

#include "lib/support/Status.h"

#include <chrono>

namespace mil {

absl::StatusOr<Sample> makeSample(const Engine &engine,
                                  const TensorMap &arrays) {
  Sample sample;
  for (const auto &[name, array] : arrays) {
    const Port *input = findPort(engine.inputs(), name);
    const Port *port = input ? input : findPort(engine.states(), name);
    if (!port)
      continue;
    absl::StatusOr<Tensor> value = port->conform(array);
    if (!value.ok())
      return value.status();
    (input ? sample.inputs : sample.states)[name] = *value;
  }
  return sample;
}

absl::StatusOr<TensorMap> runSample(const Engine &engine,
                                    const Sample &sample) {
  absl::StatusOr<State> state = engine.makeState(sample.states);
  if (!state.ok())
    return state.status();
  absl::StatusOr<TensorMap> outputs = engine.predict(sample.inputs, &*state);
  if (outputs.ok())
    outputs->insert(state->values().begin(), state->values().end());
  return outputs;
}

absl::StatusOr<Benchmark> benchmark(const Engine &engine, const Sample &sample,
                                    unsigned calls, const Progress &progress) {
  using Clock = std::chrono::steady_clock;
  absl::StatusOr<State> state = engine.makeState();
  if (!state.ok())
    return state.status();
  TensorMap initial = sample.states;
  for (const auto &[name, zeros] : state->values())
    if (!initial.contains(name))
      initial[name] = zeros.clone();

  Benchmark result;
  for (int64_t call = 0; call <= calls; ++call) {
    if (progress)
      progress(call, int64_t{calls} + 1);
    // As a caller that is done with them would, so their memory is reused.
    result.outputs.clear();
    MIL_RETURN_IF_ERROR(state->write(initial));
    Clock::time_point start = Clock::now();
    absl::StatusOr<TensorMap> outputs = engine.predict(sample.inputs, &*state);
    std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
    if (!outputs.ok())
      return outputs.status();
    result.outputs = *std::move(outputs);
    if (call > 0)
      result.milliseconds.push_back(elapsed.count());
  }
  result.outputs.insert(state->values().begin(), state->values().end());
  if (calls > 0) {
    std::vector<double> sorted = result.milliseconds;
    llvm::sort(sorted);
    result.minMilliseconds = sorted.front();
    result.medianMilliseconds =
        (sorted[(calls - 1) / 2] + sorted[calls / 2]) / 2;
  }
  return result;
}

} // namespace mil
