//===- Samples.cpp - The samples of a pass's `inputs` option --------------===//

#include "passes/numerics/Samples.h"

#include "dialect/Program.h"
#include "lib/model/OpenModels.h"
#include "lib/support/Status.h"
#include "passes/numerics/Binding.h"
#include "passes/numerics/Host.h"
#include "passes/numerics/Runner.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mil {

/// What the samples of a program's functions share.
class SampleReader {
public:
  explicit SampleReader(MLIRContext *context) : context(context) {}

  LogicalResult open(ModuleOp program, ArrayRef<std::string> entries,
                     ArrayRef<RawSample> inMemory);
  /// With the outputs of earlier stages among its arrays.
  FailureOr<RawSample> read(size_t index);
  absl::StatusOr<Arguments> bind(const RawSample &sample, ArrayRef<Port> ports);

  LogicalResult report(const absl::Status &status) const {
    return status.ok() ? success()
                       : emitError(UnknownLoc::get(context), messageOf(status));
  }

  SampleFiles files;

private:
  struct EarlierStage {
    func::FuncOp function;
    std::vector<Port> ports;
    Runner run;
  };

  absl::StatusOr<TensorMap> arraysFor(RawSample sample, ArrayRef<Port> ports);

  MLIRContext *context;
  std::vector<EarlierStage> stages;
  llvm::StringSet<> warnings;
};

LogicalResult SampleReader::open(ModuleOp program,
                                 ArrayRef<std::string> entries,
                                 ArrayRef<RawSample> inMemory) {
  absl::StatusOr<SampleFiles> listed = SampleFiles::list(entries);
  if (!listed.ok())
    return report(listed.status());
  files = *std::move(listed);
  for (const RawSample &sample : inMemory)
    files.add(sample);
  const Specification *model = modelHolding(program);
  if (!model || files.size() == 0)
    return success();
  for (ModuleOp earlier : model->programs()) {
    func::FuncOp function = defaultFunction(earlier);
    if (earlier == program || !function)
      break;
    absl::StatusOr<std::vector<Port>> ports = portsOf(function);
    FailureOr<Runner> run = makeRunner(function, Precision::Fp32);
    if (failed(report(ports.status())) || failed(run))
      return failure();
    stages.push_back({function, *ports, *run});
  }
  return success();
}

absl::StatusOr<TensorMap> SampleReader::arraysFor(RawSample sample,
                                                  ArrayRef<Port> ports) {
  return sample.arraysFor(ports, [&](const std::string &warning) {
    if (warnings.insert(warning).second)
      emitWarning(UnknownLoc::get(context), warning);
  });
}

absl::StatusOr<Arguments> SampleReader::bind(const RawSample &sample,
                                             ArrayRef<Port> ports) {
  absl::StatusOr<TensorMap> arrays = arraysFor(sample, ports);
  MIL_RETURN_IF_ERROR(arrays.status());
  return bindArguments(ports, *arrays);
}

FailureOr<RawSample> SampleReader::read(size_t index) {
  absl::StatusOr<RawSample> sample = files.read(index);
  if (!sample.ok())
    return report(sample.status());
  for (const EarlierStage &stage : stages) {
    absl::StatusOr<TensorMap> arrays = arraysFor(*sample, stage.ports);
    absl::StatusOr<Arguments> arguments =
        arrays.ok() ? bindArguments(stage.ports, *arrays) : arrays.status();
    if (!arguments.ok())
      return report(arguments.status());
    FailureOr<std::vector<Tensor>> results = stage.run(*arguments);
    if (failed(results))
      return failure();
    *sample = {sample->name, *std::move(arrays)};
    for (auto [place, result] : llvm::zip(resultsOf(stage.function), *results))
      sample->arrays[place.second] = result;
  }
  return *std::move(sample);
}

FailureOr<Arguments> FunctionSamples::read(size_t index) const {
  FailureOr<RawSample> sample = reader->read(members[index].first);
  if (failed(sample))
    return failure();
  absl::StatusOr<Arguments> arguments = reader->bind(*sample, ports);
  if (!arguments.ok())
    return reader->report(arguments.status());
  return *std::move(arguments);
}

FailureOr<Samples> Samples::open(ModuleOp program,
                                 ArrayRef<std::string> entries, StringRef only,
                                 ArrayRef<RawSample> inMemory) {
  auto reader = std::make_shared<SampleReader>(program.getContext());
  if (failed(reader->open(program, entries, inMemory)))
    return failure();
  Samples samples;
  // Why a function takes no sample at all.
  std::vector<absl::Status> obstacles;
  for (auto function : program.getOps<func::FuncOp>()) {
    if (function.isExternal() || (!only.empty() && function.getName() != only))
      continue;
    absl::StatusOr<std::vector<Port>> ports =
        reader->files.size() == 0 ? std::vector<Port>() : portsOf(function);
    obstacles.push_back(ports.status());
    FunctionSamples &own = samples.all.emplace_back();
    own.function = function;
    own.reader = reader;
    own.ports = ports.value_or(std::vector<Port>());
  }

  for (size_t index : llvm::seq(reader->files.size())) {
    FailureOr<RawSample> sample = reader->read(index);
    if (failed(sample))
      return failure();
    std::vector<std::string> misfits;
    for (auto [own, obstacle] : llvm::zip(samples.all, obstacles)) {
      absl::Status fit =
          obstacle.ok() ? reader->bind(*sample, own.ports).status() : obstacle;
      if (fit.ok() && sample->pictures.empty())
        fit = checkSpelling(own.function, own.ports, sample->arrays);
      if (fit.ok())
        own.members.emplace_back(index, sample->name);
      else
        misfits.push_back(fmt::format("function '{}': {}",
                                      own.function.getName(), messageOf(fit)));
    }
    if (misfits.size() == samples.all.size())
      return reader->report(invalid("{} does not fit {}", sample->name,
                                    fmt::join(misfits, "; nor ")));
  }
  return samples;
}

FailureOr<RangeMap> measureRanges(const Samples &samples) {
  RangeMap all;
  for (const FunctionSamples &own : samples.functions()) {
    auto progress =
        Host::of(own.function->getContext()).progressOf("Measuring ranges");
    int64_t count = std::ssize(own);
    for (int64_t index : llvm::seq(count)) {
      FailureOr<Arguments> arguments = own.read(index);
      if (failed(arguments))
        return failure();
      FailureOr<RangeMap> ranges = measureRanges(
          own.function, *arguments, [&](int64_t done, int64_t total) {
            progress(index * total + done, count * total);
          });
      if (failed(ranges))
        return failure();
      for (const auto &[value, range] : *ranges)
        all[value].merge(range);
    }
  }
  return all;
}

} // namespace mil
