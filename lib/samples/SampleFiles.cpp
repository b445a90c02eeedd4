//===- SampleFiles.cpp - The files that hold a model's inputs -------------===//

#include "lib/samples/SampleFiles.h"

#include "dialect/Format.h"
#include "lib/support/Status.h"
#include "lib/tensor/Image.h"
#include "lib/tensor/Npy.h"
#include "lib/tensor/Npz.h"
#include "llvm/ADT/STLExtras.h"

namespace mil {

namespace fs = std::filesystem;

static bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

static absl::Status readInto(RawSample &sample, const fs::path &path,
                             const std::string &input) {
  sample.name = path.native();
  bool picture = isPicture(path);
  if (!picture && input.empty()) {
    absl::StatusOr<TensorMap> arrays = readNpz(path);
    MIL_RETURN_IF_ERROR(arrays.status());
    sample.arrays.merge(*arrays);
    return absl::OkStatus();
  }
  absl::StatusOr<Tensor> value = picture ? readImage(path) : readNpy(path);
  MIL_RETURN_IF_ERROR(value.status());
  (picture ? sample.pictures : sample.arrays)[input] = *value;
  return absl::OkStatus();
}

absl::StatusOr<SampleFiles>
SampleFiles::list(absl::Span<const std::string> entries) {
  SampleFiles files;
  std::map<std::string, std::vector<fs::path>> named;
  for (const std::string &entry : entries) {
    auto [input, path] = llvm::StringRef(entry).split('=');
    if (std::error_code ignored;
        input.empty() || path.empty() || fs::exists(entry, ignored))
      MIL_RETURN_IF_ERROR(files.add(entry));
    else
      named[input.str()].emplace_back(path.str());
  }
  for (const auto &[input, paths] : named)
    for (const fs::path &path : paths)
      MIL_RETURN_IF_ERROR(paths.size() == 1 && !isFolder(path)
                              ? files.share(input, path)
                              : files.add(path, input));
  return files;
}

absl::Status SampleFiles::add(const fs::path &path, const std::string &input) {
  if (!isFolder(path)) {
    sources.emplace_back(File{path, input});
    return absl::OkStatus();
  }
  llvm::StringRef extension = input.empty() ? ".npz" : ".npy";
  std::vector<fs::path> arrays, pictures;
  std::error_code problem;
  for (fs::directory_iterator entry(path, problem), end;
       !problem && entry != end; entry.increment(problem)) {
    const fs::path &file = entry->path();
    // macOS leaves a `._NAME` beside each file that it copies.
    if (file.filename().native().starts_with('.') || isFolder(file))
      continue;
    if (extension.equals_insensitive(file.extension().native()))
      arrays.push_back(file);
    else if (isPicture(file))
      pictures.push_back(file);
  }
  if (problem)
    return invalid("cannot list '{}': {}", path.native(), problem.message());
  std::vector<fs::path> &found = arrays.empty() ? pictures : arrays;
  if (found.empty())
    return invalid("the folder '{}' holds no samples; expected {} files or "
                   "pictures",
                   path.native(), extension);
  llvm::sort(found);
  for (const fs::path &file : found)
    sources.emplace_back(File{file, input});
  return absl::OkStatus();
}

absl::Status SampleFiles::share(const std::string &input,
                                const fs::path &path) {
  return readInto(shared, path, input);
}

absl::StatusOr<RawSample> SampleFiles::read(size_t index) const {
  RawSample sample = shared;
  if (sources.empty())
    return sample;
  if (const auto *file = std::get_if<File>(&sources[index])) {
    MIL_RETURN_IF_ERROR(readInto(sample, file->path, file->input));
    return sample;
  }
  RawSample held = std::get<RawSample>(sources[index]);
  sample.name = held.name;
  sample.arrays.merge(held.arrays);
  sample.pictures.merge(held.pictures);
  return sample;
}

/// A picture that names no input is for the only image, or the only input.
static absl::StatusOr<const Port *> findOwner(absl::Span<const Port> inputs,
                                              const std::string &name) {
  std::vector<const Port *> images, required;
  std::vector<std::string_view> names;
  for (const Port &port : inputs) {
    if (port.feature.kind == FeatureKind::State)
      continue;
    if (port.name() == name)
      return &port;
    names.push_back(port.name());
    if (port.feature.kind == FeatureKind::Image)
      images.push_back(&port);
    if (!port.feature.optional)
      required.push_back(&port);
  }
  if (!name.empty())
    return invalid("'{}' is not an input; expected one of {}", name,
                   fmt::join(names, ", "));
  const std::vector<const Port *> &owners = images.empty() ? required : images;
  if (owners.size() != 1)
    return invalid("cannot tell which input the picture is for; expected "
                   "NAME=FILE, with one of {}",
                   fmt::join(names, ", "));
  return owners.front();
}

absl::StatusOr<TensorMap>
RawSample::arraysFor(absl::Span<const Port> inputs,
                     llvm::function_ref<void(const std::string &)> warn) const {
  TensorMap all = arrays;
  for (const auto &[input, pixels] : pictures) {
    absl::StatusOr<const Port *> owner = findOwner(inputs, input);
    MIL_RETURN_IF_ERROR(owner.status());
    const Port &port = **owner;
    absl::StatusOr<Tensor> value = port.fromPixels(pixels);
    MIL_RETURN_IF_ERROR(value.status());
    if (port.feature.kind != FeatureKind::Image)
      warn(fmt::format("the model does not call '{}' an image; it gets pixels "
                       "from 0 to 255, not normalized",
                       port.name()));
    all[port.name()] = *value;
  }
  return all;
}

} // namespace mil
