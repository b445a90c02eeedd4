//===- WeightStore.cpp - The weight files of one program ------------------===//

#include "lib/weights/WeightStore.h"

#include "absl/cleanup/cleanup.h"
#include "lib/support/Fork.h"
#include "lib/support/GitLfs.h"
#include "lib/support/Interrupt.h"
#include "lib/support/Status.h"
#include "lib/weights/BlobFormat.h"
#include "lib/weights/BlobReader.h"
#include "lib/weights/FileAccess.h"

#include <cstdlib>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mil {

/// Smaller new weights stay in memory, as a process has only so many mappings.
static constexpr int64_t smallestScratchWeight = int64_t{64} << 10;

static std::string_view contentsOf(const Tensor &tensor) {
  return {reinterpret_cast<const char *>(tensor.bytes()),
          static_cast<size_t>(tensor.byteSize())};
}

/// `a/b` for `a/./b/`.
static fs::path normalized(const fs::path &path) {
  return (path / "").lexically_normal().parent_path();
}

static absl::Span<const std::byte> bytesOf(const Tensor &tensor) {
  return {tensor.bytes(), static_cast<size_t>(tensor.byteSize())};
}

namespace {
/// A file of the model, as it was when it was mapped.
struct WeightFile {
  /// Whether it has been written in place, which changes the mapping too, or
  /// takes its pages away. Another file under its name does neither.
  bool hasChanged() const {
    struct stat now;
    std::error_code ignored;
    return stat(location.c_str(), &now) == 0 && now.st_dev == info.st_dev &&
           now.st_ino == info.st_ino &&
           (now.st_size != info.st_size ||
            fs::last_write_time(location, ignored) != written);
  }

  fs::path location;
  struct stat info;
  fs::file_time_type written;
  /// Null if the file is empty.
  std::shared_ptr<Mapping> mapping;
  absl::StatusOr<BlobReader> reader;
};
} // namespace

struct WeightStore::Impl {
  ~Impl() {
    if (scratch >= 0)
      close(scratch);
  }

  absl::StatusOr<fs::path> locate(std::string_view path) const;
  absl::StatusOr<WeightFile> open(const fs::path &file);
  absl::StatusOr<const WeightFile *> find(std::string_view path);
  absl::StatusOr<std::shared_ptr<Mapping>>
  map(int descriptor, std::string_view name, uint64_t offset, uint64_t size);
  absl::StatusOr<Tensor> keep(const Tensor &tensor);

  std::mutex mutex;
  /// Empty until there is a root.
  fs::path boundary;
  /// `@model_path`, from `boundary`.
  fs::path folder;
  /// By the path as the program spells it.
  std::map<std::string, WeightFile, std::less<>> files;
  std::map<std::string, Tensor, std::less<>> added;
  std::map<const std::byte *, std::shared_ptr<Mapping>, std::greater<>>
      mappings;
  int scratch = -1;
  uint64_t scratchEnd = 0;
  uint32_t scratchGeneration = 0;
};

// The check is on the path's text. Links may lead anywhere, as they do in
// Hugging Face's cache, and the reader makes sure that they lead to weights.
absl::StatusOr<fs::path>
WeightStore::Impl::locate(std::string_view path) const {
  constexpr std::string_view prefix = "@model_path/";
  fs::path relative = path.starts_with(prefix)
                          ? fs::path(path.substr(prefix.size())).relative_path()
                          : fs::path(path);
  fs::path inside = (folder / relative).lexically_normal();
  if (path.find('\0') != std::string_view::npos)
    return invalid("a weight path has a NUL character");
  if (inside.is_absolute() || (!inside.empty() && *inside.begin() == ".."))
    return invalid("the weight path '{}' leaves the model's folder", path);
  return boundary / inside;
}

absl::StatusOr<std::shared_ptr<Mapping>>
WeightStore::Impl::map(int descriptor, std::string_view name, uint64_t offset,
                       uint64_t size) {
  auto mapping = Mapping::create(descriptor, name, offset, size);
  if (mapping.ok())
    mappings.emplace((*mapping)->bytes().data(), *mapping);
  return mapping;
}

absl::StatusOr<WeightFile> WeightStore::Impl::open(const fs::path &file) {
  const std::string &name = file.native();
  struct stat info;
  bool found = !boundary.empty() && stat(name.c_str(), &info) == 0;
  if (!found && (boundary.empty() || errno == ENOENT))
    return absl::NotFoundError(
        fmt::format("the weight file '{}' is missing", name));
  if (!found)
    return systemError("read", name);
  // Merely opening a pipe or a device can block or have effects.
  if (!S_ISREG(info.st_mode))
    return invalid("'{}' is not a weight file: it is not a regular file", name);
  std::error_code ignored;
  fs::file_time_type written = fs::last_write_time(file, ignored);
  if (info.st_size == 0)
    return WeightFile{file, info, written, nullptr,
                      BlobReader::create(name, {}, nullptr)};

  int descriptor = ::open(name.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return systemError("read", name);
  absl::Cleanup closer = [&] { close(descriptor); };
  auto mapping = map(descriptor, name, 0, info.st_size);
  MIL_RETURN_IF_ERROR(mapping.status());
  return WeightFile{file, info, written, *mapping,
                    BlobReader::create(name, (*mapping)->bytes(), *mapping)};
}

absl::StatusOr<const WeightFile *>
WeightStore::Impl::find(std::string_view path) {
  auto file = files.find(path);
  if (file == files.end()) {
    absl::StatusOr<fs::path> location = locate(path);
    MIL_RETURN_IF_ERROR(location.status());
    absl::StatusOr<WeightFile> opened = open(*location);
    MIL_RETURN_IF_ERROR(opened.status());
    file = files.emplace(path, *std::move(opened)).first;
  }
  if (file->second.hasChanged())
    return invalid("'{}' has changed since the model was loaded; load it again",
                   file->second.location.native());
  return &file->second;
}

absl::StatusOr<Tensor> WeightStore::Impl::keep(const Tensor &tensor) {
  if (tensor.byteSize() < smallestScratchWeight)
    return tensor.clone();

  std::string name = temporaryFolder() / "mil-weights-XXXXXX";
  // A forked child would write where its parent and its siblings do. What it
  // has mapped stays valid, as no part of the file is written twice.
  if (scratch >= 0 && scratchGeneration != forkGeneration())
    close(std::exchange(scratch, -1));
  if (scratch < 0) {
    scratchEnd = 0;
    scratchGeneration = forkGeneration();
    scratch = mkostemp(name.data(), O_CLOEXEC);
    if (scratch < 0)
      return systemError("create", name);
    // With no name, the file goes when the process does, however that ends.
    unlink(name.c_str());
  }
  uint64_t offset = alignOffset(scratchEnd, pageSize());
  MIL_RETURN_IF_ERROR(
      writeAt(scratch, name, offset, tensor.bytes(), tensor.byteSize()));
  scratchEnd = offset + tensor.byteSize();
  auto mapping = map(scratch, name, offset, tensor.byteSize());
  MIL_RETURN_IF_ERROR(mapping.status());
  return Tensor::view(tensor.dtype(), tensor.shape(),
                      (*mapping)->bytes().data(), *mapping);
}

WeightStore::WeightStore() : impl(std::make_unique<Impl>()) {}
WeightStore::~WeightStore() = default;

void WeightStore::setRoot(const fs::path &folder, const fs::path &boundary) {
  auto absolute = [](const fs::path &path) {
    std::error_code ignored;
    return fs::absolute(path.empty() ? "." : path, ignored);
  };
  std::lock_guard lock(impl->mutex);
  impl->boundary = absolute(boundary);
  impl->folder = normalized(absolute(folder))
                     .lexically_relative(normalized(impl->boundary));
  impl->files.clear();
}

absl::StatusOr<fs::path> WeightStore::locate(std::string_view path) const {
  std::lock_guard lock(impl->mutex);
  return impl->locate(path);
}

bool WeightStore::hasFile(std::string_view path) const {
  std::lock_guard lock(impl->mutex);
  if (impl->files.contains(path) || impl->added.contains(path))
    return true;
  absl::StatusOr<fs::path> file = impl->locate(path);
  // Taking a file that we may not see for absent would save the model without
  // it.
  std::error_code error;
  return !file.ok() ||
         (!impl->boundary.empty() && (fs::exists(*file, error) || error));
}

void WeightStore::hold(std::string_view path) {
  std::lock_guard lock(impl->mutex);
  impl->find(path).IgnoreError();
}

bool WeightStore::isLfsPointer(std::string_view path) {
  std::lock_guard lock(impl->mutex);
  absl::StatusOr<const WeightFile *> file = impl->find(path);
  if (!file.ok() || !(*file)->mapping)
    return false;
  absl::Span<const std::byte> bytes = (*file)->mapping->bytes();
  return !checkNotLfsPointer(
              {reinterpret_cast<const char *>(bytes.data()), bytes.size()})
              .ok();
}

absl::StatusOr<Tensor> WeightStore::read(std::string_view path, uint64_t offset,
                                         DType type, Shape shape) {
  std::lock_guard lock(impl->mutex);
  if (auto added = impl->added.find(path); added != impl->added.end()) {
    const Tensor &tensor = added->second;
    if (tensor.dtype() != type || tensor.size() != elementCount(shape))
      return invalid("'{}' holds {}; expected {} elements of {}", path,
                     tensor.typeName(), elementCount(shape), nameOf(type));
    return tensor.reshaped(std::move(shape));
  }

  absl::StatusOr<const WeightFile *> file = impl->find(path);
  MIL_RETURN_IF_ERROR(file.status());
  MIL_RETURN_IF_ERROR((*file)->reader.status());
  return (*file)->reader->read(offset, type, std::move(shape));
}

uint64_t WeightStore::sizeOf(std::string_view path) const {
  std::lock_guard lock(impl->mutex);
  auto file = impl->files.find(path);
  return file == impl->files.end() ? 0 : file->second.info.st_size;
}

// A new weight's path comes from its contents. Printed IR is then the same from
// run to run, and a path that another run printed cannot name the wrong weight.
absl::StatusOr<BlobRef> WeightStore::add(const Tensor &tensor) {
  if (!toBlobCode(tensor.dtype()))
    return invalid("a weight file cannot hold {} elements",
                   nameOf(tensor.dtype()));
  if (isInterrupted())
    return absl::CancelledError(interruptedMessage);
  size_t hash = std::hash<std::string_view>()(contentsOf(tensor));

  std::lock_guard lock(impl->mutex);
  for (;; ++hash) {
    BlobRef ref{fmt::format("{}{}-{}-{:016x}", unsavedWeightPrefix,
                            nameOf(tensor.dtype()), tensor.size(), hash),
                sizeof(BlobHeader)};
    auto known = impl->added.find(ref.path);
    if (known == impl->added.end()) {
      absl::StatusOr<Tensor> kept = impl->keep(tensor);
      MIL_RETURN_IF_ERROR(kept.status());
      impl->added.emplace(ref.path, *std::move(kept));
      return ref;
    }
    if (contentsOf(known->second) == contentsOf(tensor))
      return ref;
  }
}

bool WeightStore::isInFile(const Tensor &tensor) const {
  std::lock_guard lock(impl->mutex);
  return std::ranges::any_of(impl->files, [&](const auto &file) {
    return file.second.mapping &&
           file.second.mapping->contains(bytesOf(tensor));
  });
}

void WeightStore::release(const Tensor &tensor) {
  std::lock_guard lock(impl->mutex);
  auto mapping = impl->mappings.lower_bound(tensor.bytes());
  if (mapping != impl->mappings.end())
    mapping->second->release(bytesOf(tensor));
}

} // namespace mil
