//===- Samples.cpp - Value ranges of a whole program, from samples --------===//

#include "passes/numerics/Samples.h"

#include "lib/support/Status.h"
#include "lib/tensor/Npz.h"

using namespace mlir;

namespace mil {

FailureOr<std::vector<NamedSample>> readSamples(MLIRContext *context,
                                                ArrayRef<std::string> paths) {
  std::vector<NamedSample> samples;
  for (const std::string &path : paths) {
    absl::StatusOr<TensorMap> arrays = readNpz(path);
    if (!arrays.ok())
      return LogicalResult(
          emitError(UnknownLoc::get(context), messageOf(arrays.status())));
    samples.push_back({path, *std::move(arrays)});
  }
  return samples;
}

FailureOr<RangeMap> measureRanges(ModuleOp program,
                                  ArrayRef<NamedSample> samples) {
  RangeMap all;
  for (const NamedSample &sample : samples) {
    std::vector<std::string> misfits;
    bool fits = false;
    for (auto function : program.getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      absl::StatusOr<Arguments> arguments =
          bindArguments(function, sample.arrays);
      if (!arguments.ok()) {
        misfits.push_back(fmt::format("function '{}': {}", function.getName(),
                                      messageOf(arguments.status())));
        continue;
      }
      FailureOr<RangeMap> ranges = measureRanges(function, *arguments);
      if (failed(ranges))
        return failure();
      for (const auto &[value, range] : *ranges)
        all[value].merge(range);
      fits = true;
    }
    if (!fits)
      return LogicalResult(
          emitError(UnknownLoc::get(program.getContext()),
                    fmt::format("{} does not fit {}", sample.name,
                                fmt::join(misfits, "; nor "))));
  }
  return all;
}

FailureOr<RangeMap> measureRanges(ModuleOp program,
                                  ArrayRef<std::string> paths) {
  auto samples = readSamples(program.getContext(), paths);
  if (failed(samples))
    return failure();
  return measureRanges(program, *samples);
}

} // namespace mil
