//===- Inputs.cpp - The arrays that the flags name ------------------------===//

#include "tools/mil-run/Inputs.h"

#include "lib/support/Status.h"
#include "lib/tensor/Npz.h"
#include "tools/common/CommandLine.h"

namespace mil {
namespace {

bool takes(const Engine &engine, std::string_view name) {
  return findPort(engine.inputs(), name) || findPort(engine.states(), name);
}

absl::Status notAnInput(const Engine &engine, std::string_view name) {
  return invalid("'{}' is not an input; {}", name, engine.describeInputs());
}

/// An array that the model does not take is harmless, unless it may be a
/// misspelling of one that was left out.
absl::Status checkSpelling(const Engine &engine, const TensorMap &arrays) {
  std::vector<std::string_view> unused;
  for (const auto &[name, array] : arrays)
    if (!takes(engine, name))
      unused.push_back(name);
  if (unused.empty())
    return absl::OkStatus();
  for (const Port &port :
       llvm::concat<const Port>(engine.inputs(), engine.states()))
    if (!arrays.contains(port.name()))
      return invalid("'{}' is not an input, and '{}' is missing; {}", unused[0],
                     port.name(), engine.describeInputs());
  reportWarning(
      fmt::format("the model does not take '{}'", fmt::join(unused, "', '")));
  return absl::OkStatus();
}

absl::Status addRandomInputs(const Engine &engine, uint64_t seed,
                             TensorMap &arrays) {
  for (const Port &port : engine.inputs()) {
    if (port.feature.optional || arrays.contains(port.name()))
      continue;
    absl::StatusOr<Tensor> value = port.randomValue(seed);
    if (!value.ok())
      return value.status();
    arrays[port.name()] = *value;
  }
  return absl::OkStatus();
}

} // namespace

absl::StatusOr<InputFiles> openInputFiles(const Flags &flags) {
  InputFiles files;
  for (const std::filesystem::path &path : flags.samples)
    MIL_RETURN_IF_ERROR(files.samples.add(path));
  for (const auto &[name, path] : flags.inputs)
    MIL_RETURN_IF_ERROR(files.samples.share(name, path));
  if (files.samples.size() > 1 &&
      (flags.needsOutputs() || (!flags.drift && flags.compare.empty())))
    return invalid("--inputs names {} files; only --drift and --compare take "
                   "more than one",
                   files.samples.size());
  absl::StatusOr<RawSample> first = files.samples.read(0);
  MIL_RETURN_IF_ERROR(first.status());
  files.first = *std::move(first);
  if (!flags.expect.empty()) {
    absl::StatusOr<TensorMap> expected = readNpz(flags.expect);
    MIL_RETURN_IF_ERROR(expected.status());
    if (expected->empty())
      return invalid("'{}' holds no arrays to check", flags.expect);
    files.expected = *std::move(expected);
  }
  return files;
}

absl::StatusOr<Sample> fitSample(const RawSample &raw, const Engine &engine,
                                 const Flags &flags) {
  for (const auto &[name, path] : flags.inputs)
    if (!takes(engine, name))
      return notAnInput(engine, name);
  absl::StatusOr<TensorMap> arrays =
      raw.arraysFor(engine.inputs(),
                    [](const std::string &warning) { reportWarning(warning); });
  MIL_RETURN_IF_ERROR(arrays.status());
  MIL_RETURN_IF_ERROR(checkSpelling(engine, *arrays));
  if (flags.randomInputs)
    MIL_RETURN_IF_ERROR(addRandomInputs(engine, flags.seed, *arrays));
  return makeSample(engine, *arrays);
}

} // namespace mil
