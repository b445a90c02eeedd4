//===- Baseline.cpp - What a function gave before a pass ------------------===//

#include "passes/transforms/stabilize/Baseline.h"

#include "absl/cleanup/cleanup.h"
#include "passes/numerics/Deviation.h"
#include "passes/numerics/Host.h"
#include "passes/transforms/stabilize/Widen.h"

using namespace mlir;

namespace mil {

constexpr int64_t keptBytes = int64_t{256} << 20;

/// An engine rounds in a `cast` at every precision, so it gets a function with
/// none to fp16.
static FailureOr<Runner> compileUnrounded(func::FuncOp function) {
  FailureOr<bool> isWide = widenAll(function);
  if (failed(isWide))
    return failure();
  return *isWide ? makeRunner(function, Precision::Fp32)
                 : makeUnroundedRunner(function);
}

FailureOr<std::unique_ptr<Baseline>>
Baseline::take(const FunctionSamples &samples) {
  auto progress =
      Host::of(samples.function->getContext()).progressOf("Running in fp32");
  int64_t count = std::ssize(samples), bytes = 0;
  progress(0, count);
  absl::Cleanup finish = [&] { progress(count, count); };
  std::unique_ptr<Baseline> baseline(new Baseline(samples));
  FailureOr<Runner> run = compileUnrounded(baseline->copy.function());
  if (failed(run))
    return failure();
  for (int64_t index : llvm::seq(count)) {
    progress(index, count);
    FailureOr<Arguments> arguments = samples.read(index);
    if (failed(arguments))
      return failure();
    FailureOr<std::vector<Tensor>> results = (*run)(*arguments);
    if (failed(results))
      return failure();
    for (const Tensor &result : *results) {
      if (rangeOf(result).hasNaN) {
        baseline->broken = index;
        return baseline;
      }
      bytes += result.byteSize();
    }
    if (index == 0 || bytes <= keptBytes)
      baseline->kept.push_back(*std::move(results));
  }
  // Otherwise its packed weights can go.
  if (baseline->kept.size() < samples.size())
    baseline->run = *std::move(run);
  return baseline;
}

FailureOr<std::vector<std::vector<double>>>
Baseline::measureErrors(func::FuncOp changed) const {
  auto progress =
      Host::of(samples.function->getContext()).progressOf("Checking in fp16");
  int64_t count = std::ssize(samples);
  progress(0, count);
  absl::Cleanup finish = [&] { progress(count, count); };
  FailureOr<Runner> runInFp16 = makeRunner(changed, Precision::Fp16);
  if (failed(runInFp16))
    return failure();
  std::vector<std::vector<double>> errors(count);
  for (int64_t index : llvm::seq(count)) {
    progress(index, count);
    FailureOr<Arguments> arguments = samples.read(index);
    if (failed(arguments))
      return failure();
    FailureOr<std::vector<Tensor>> expected =
        index < std::ssize(kept) ? kept[index] : run(*arguments);
    FailureOr<std::vector<Tensor>> found = (*runInFp16)(*arguments);
    if (failed(expected) || failed(found))
      return failure();
    for (auto [wanted, got] : llvm::zip_equal(*expected, *found))
      errors[index].push_back(errorOfResult(wanted, got));
  }
  return errors;
}

} // namespace mil
