//===- SampleSets.cpp - The samples of a compressing pass -----------------===//

#include "passes/transforms/compression/SampleSets.h"

#include "dialect/Format.h"

using namespace mlir;

namespace mil {

FailureOr<Samples> openSamples(StringRef pass, ModuleOp program,
                               ArrayRef<std::string> inputs) {
  Location nowhere = UnknownLoc::get(program.getContext());
  FailureOr<Samples> samples = Samples::open(program, inputs);
  if (failed(samples))
    return failure();
  if (samples->empty())
    return LogicalResult(emitError(
        nowhere,
        fmt::format("--{}: there are no samples; give inputs=FOLDER", pass)));
  for (const FunctionSamples &own : samples->functions())
    if (func::FuncOp function = own.function; own.empty())
      emitWarning(nowhere, fmt::format("--{}: no sample fits function '{}', so "
                                       "nothing is measured in it",
                                       pass, function.getName()));
  return samples;
}

std::vector<SampleSet> setsOf(const Samples &samples) {
  std::vector<SampleSet> sets;
  for (const FunctionSamples &own : samples.functions())
    if (auto all = llvm::seq(own.size()); !own.empty())
      sets.push_back({&own, {all.begin(), all.end()}});
  return sets;
}

SampleSet takeSamples(SampleSet &set, size_t count) {
  SampleSet taken{set.samples};
  size_t all = set.indices.size();
  for (size_t i = count; i-- > 0;) {
    auto index = set.indices.begin() + (2 * i + 1) * all / (2 * count);
    taken.indices.insert(taken.indices.begin(), *index);
    set.indices.erase(index);
  }
  return taken;
}

} // namespace mil
