//===- Runner.cpp - Calls of a plan whose kernels are linked --------------===//

#include "passes/codegen/plan/Runner.h"

#include "lib/support/Interrupt.h"
#include "lib/support/Limits.h"
#include "lib/support/Status.h"

using namespace mlir;

namespace mil::codegen {

using runtime::RunFailure;

Runner::Runner(CompiledFunction function, runtime::ThreadPool &pool,
               Location loc)
    : compiled(std::move(function)), loc(loc),
      interpreter(compiled.plan, pool, limits().allocationBytes,
                  limits().loopTrips) {
  // They refer to IR that may be gone.
  compiled.weights = std::vector<WeightToPack>();
  compiled.slots.shrink_and_clear();
}

LogicalResult Runner::report(const RunFailure &failure) const {
  if (failure.kind == RunFailure::Interrupted)
    return emitError(loc, interruptedMessage);
  if (failure.kind == RunFailure::Assertion) {
    const auto &[place, text] = compiled.messages[failure.detail];
    return emitError(place, text);
  }
  if (failure.kind == RunFailure::TooManyTrips) {
    const auto &[place, loop] = compiled.messages[failure.detail];
    return emitError(place, fmt::format("{}: {}", loop,
                                        messageOf(checkLoopTrips(INT64_MAX))));
  }
  absl::Status limit = checkAllocation(
      failure.kind == RunFailure::TooLargeTogether ? "the call" : "a value",
      failure.detail < 0 ? INT64_MAX : failure.detail);
  if (!limit.ok())
    return emitError(loc, messageOf(limit));
  return emitError(loc,
                   fmt::format("there is no memory for a value of {} bytes",
                               failure.detail));
}

FailureOr<std::vector<Tensor>>
Runner::run(ArrayRef<Tensor> arguments,
            std::vector<runtime::LaunchTiming> *timings) {
  // The threads and the arena serve one call at a time.
  std::lock_guard lock(mutex);
  std::vector<Tensor> outputs;
  if (std::optional<RunFailure> failure = interpreter.run(
          {arguments.data(), arguments.size()}, outputs, timings))
    return report(*failure);
  for (const auto &[index, strings] : compiled.labels) {
    Tensor picked(DType::String, outputs[index].shape());
    for (int64_t i = 0; i < picked.size(); ++i)
      picked.as<std::string>()[i] = strings[outputs[index].getInt(i)];
    outputs[index] = picked;
  }
  return outputs;
}

} // namespace mil::codegen
