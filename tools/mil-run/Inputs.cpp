//===- Inputs.cpp - The arrays that the flags name ------------------------===//

#include "tools/mil-run/Inputs.h"

#include "lib/support/Status.h"
#include "lib/tensor/Image.h"
#include "lib/tensor/Npy.h"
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

absl::StatusOr<Tensor> pictureFor(const Engine &engine, const std::string &name,
                                  const Tensor &pixels) {
  const Port *port = findPort(engine.inputs(), name);
  if (!port)
    return notAnInput(engine, name);
  absl::StatusOr<Tensor> value = port->fromPixels(pixels);
  if (value.ok() && port->feature.kind != FeatureKind::Image)
    reportWarning(
        fmt::format("the model does not call '{}' an image; it gets pixels "
                    "from 0 to 255, not normalized",
                    name));
  return value;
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

absl::StatusOr<InputFiles> readInputFiles(const Flags &flags) {
  InputFiles files;
  for (const std::filesystem::path &path : flags.samples) {
    absl::StatusOr<TensorMap> arrays = readNpz(path);
    if (!arrays.ok())
      return arrays.status();
    files.samples.push_back(*std::move(arrays));
  }
  if (files.samples.empty())
    files.samples.emplace_back();
  for (const auto &[name, path] : flags.inputs) {
    bool picture = isPicture(path);
    absl::StatusOr<Tensor> value = picture ? readImage(path) : readNpy(path);
    if (!value.ok())
      return value.status();
    if (picture)
      files.pictures[name] = *value;
    else
      for (TensorMap &arrays : files.samples)
        arrays[name] = *value;
  }
  if (!flags.expect.empty()) {
    absl::StatusOr<TensorMap> expected = readNpz(flags.expect);
    MIL_RETURN_IF_ERROR(expected.status());
    if (expected->empty())
      return invalid("'{}' holds no arrays to check", flags.expect);
    files.expected = *std::move(expected);
  }
  return files;
}

absl::StatusOr<std::vector<Sample>>
makeSamples(InputFiles files, const Engine &engine, const Flags &flags) {
  for (const auto &[name, path] : flags.inputs)
    if (!takes(engine, name))
      return notAnInput(engine, name);
  for (const auto &[name, pixels] : files.pictures) {
    absl::StatusOr<Tensor> value = pictureFor(engine, name, pixels);
    if (!value.ok())
      return value.status();
    for (TensorMap &arrays : files.samples)
      arrays[name] = *value;
  }
  std::vector<Sample> samples;
  for (TensorMap &arrays : files.samples) {
    MIL_RETURN_IF_ERROR(checkSpelling(engine, arrays));
    if (flags.randomInputs)
      MIL_RETURN_IF_ERROR(addRandomInputs(engine, flags.seed, arrays));
    absl::StatusOr<Sample> sample = makeSample(engine, arrays);
    if (!sample.ok())
      return sample.status();
    samples.push_back(*std::move(sample));
  }
  return samples;
}

} // namespace mil
