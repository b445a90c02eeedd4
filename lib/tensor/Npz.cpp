//===- Npz.cpp - NumPy's archives of named arrays -------------------------===//

#include "lib/tensor/Npz.h"

#include "lib/support/GitLfs.h"
#include "lib/support/Status.h"
#include "lib/tensor/Npy.h"
#include "lib/tensor/Zip.h"

#include <deque>

namespace mil {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entrySuffix = ".npy";

absl::StatusOr<ZipArchive> openArchive(const fs::path &path, int flags) {
  return openZip(path, flags,
                 "it is not an .npz archive, or is cut short; expected what "
                 "numpy.savez writes");
}

absl::StatusOr<Tensor> readEntry(zip_t *archive, const zip_stat_t &entry,
                                 uint64_t fileSize) {
  MIL_RETURN_IF_ERROR(checkZipSizes(entry, fileSize));
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file)
    return invalid("{}", zip_strerror(archive));
  auto read = [&](void *buffer, size_t size) {
    // zlib counts in 32 bits.
    constexpr size_t chunk = 1 << 30;
    for (size_t done = 0; done < size;) {
      zip_int64_t count =
          zip_fread(file.get(), static_cast<char *>(buffer) + done,
                    std::min(size - done, chunk));
      if (count <= 0)
        return invalid("{}", count ? zip_file_strerror(file.get())
                                   : "the data ends early");
      done += count;
    }
    return absl::OkStatus();
  };
  absl::StatusOr<Tensor> tensor = decodeNpy(read, entry.size);
  // libzip checks the CRC on reaching the end.
  if (char extra = 0; tensor.ok() && zip_fread(file.get(), &extra, 1) != 0)
    return invalid("the data does not match its checksum");
  return tensor;
}

absl::StatusOr<TensorMap> readArchive(const fs::path &path) {
  MIL_RETURN_IF_ERROR(checkFileIsNotLfsPointer(path));
  absl::StatusOr<ZipArchive> archive = openArchive(path, ZIP_RDONLY);
  if (!archive.ok())
    return archive.status();
  std::error_code ignored;
  uint64_t fileSize = fs::file_size(path, ignored);
  uint64_t unclaimed = fileSize;
  TensorMap arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive->get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive->get(), i, 0, &entry) != 0)
      return invalid("{}", zip_strerror(archive->get()));
    std::string name = entry.name;
    if (!name.ends_with(entrySuffix))
      return invalid("it holds '{}'; expected only .npy arrays", name);
    name.resize(name.size() - entrySuffix.size());
    absl::StatusOr<Tensor> tensor = readEntry(archive->get(), entry, fileSize);
    if (!tensor.ok())
      return invalid("array '{}': {}", name, messageOf(tensor.status()));
    // Entries that share their bytes would multiply them without bound.
    if (entry.comp_size > unclaimed)
      return invalid("array '{}' overlaps another", name);
    unclaimed -= entry.comp_size;
    if (!arrays.emplace(name, *std::move(tensor)).second)
      return invalid("array '{}' appears twice", name);
  }
  return arrays;
}

/// `image` must live until the archive is closed.
bool addEntry(zip_t *archive, const std::string &name, NpyImage &image) {
  zip_buffer_fragment_t parts[] = {
      {reinterpret_cast<uint8_t *>(image.header.data()), image.header.size()},
      {reinterpret_cast<uint8_t *>(image.data.bytes()),
       static_cast<uint64_t>(image.data.byteSize())}};
  zip_source_t *source = zip_source_buffer_fragment(archive, parts, 2, 0);
  if (!source)
    return false;
  std::string entry = name + std::string(entrySuffix);
  zip_int64_t index =
      zip_file_add(archive, entry.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  constexpr uint16_t firstDayOf1980 = (1 << 5) | 1;
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, firstDayOf1980, 0) == 0;
}

absl::Status writeArchive(const fs::path &path, const TensorMap &arrays) {
  // libzip would delete the file, not write an empty archive.
  if (arrays.empty())
    return invalid("there are no arrays to write");
  // The file that a link names is replaced, not the link.
  std::error_code error;
  fs::path target = fs::weakly_canonical(path, error);
  absl::StatusOr<ZipArchive> archive =
      openArchive(error ? path : target, ZIP_CREATE | ZIP_TRUNCATE);
  if (!archive.ok())
    return archive.status();
  std::deque<NpyImage> images;
  for (const auto &[name, tensor] : arrays)
    if (!addEntry(archive->get(), name, images.emplace_back(encodeNpy(tensor))))
      return invalid("array '{}': {}", name, zip_strerror(archive->get()));
  // This writes a temporary file and renames it.
  if (zip_close(archive->get()) != 0)
    return invalid("{}", zip_strerror(archive->get()));
  std::ignore = archive->release();
  return absl::OkStatus();
}

} // namespace

absl::StatusOr<TensorMap> readNpz(const fs::path &path) {
  absl::StatusOr<TensorMap> arrays = readArchive(path);
  if (!arrays.ok())
    return invalid("cannot read '{}': {}", path.string(),
                   messageOf(arrays.status()));
  return arrays;
}

absl::Status writeNpz(const fs::path &path, const TensorMap &arrays) {
  absl::Status status = writeArchive(path, arrays);
  if (!status.ok())
    return invalid("cannot write '{}': {}", path.string(), messageOf(status));
  return status;
}

} // namespace mil
