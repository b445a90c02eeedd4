//===- KernelCache.cpp - Compiled kernels on disk -------------------------===//

#include "lib/jit/KernelCache.h"

#include "fmt/format.h"
#include "lib/support/Status.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/xxhash.h"

#include <dlfcn.h>

namespace mil {

namespace fs = std::filesystem;

/// Changes whenever this library is linked or installed again; empty if
/// unknown.
static std::string buildIdentity() {
  Dl_info library;
  if (!dladdr(reinterpret_cast<void *>(&buildIdentity), &library))
    return {};
  std::error_code error;
  uintmax_t size = fs::file_size(library.dli_fname, error);
  fs::file_time_type time = fs::last_write_time(library.dli_fname, error);
  return error ? ""
               : fmt::format("{} {} {}", LLVM_VERSION_STRING, size,
                             time.time_since_epoch().count());
}

/// Covers the entry's name and its folder's, so that it is valid nowhere else.
static std::string checksumOf(const fs::path &entry, std::string_view object) {
  std::string name =
      (entry.parent_path().filename() / entry.filename()).string();
  return fmt::format("{:016x}",
                     llvm::xxh3_64bits(object) ^ llvm::xxh3_64bits(name));
}

KernelCache::KernelCache(const codegen::Target &target) {
  llvm::SmallString<128> user;
  if (const char *chosen = std::getenv("MIL_CACHE_DIR"))
    folder = chosen;
  else if (llvm::sys::path::cache_directory(user))
    folder = fs::path(user.c_str()) / "mil-mlir";
  std::string build = buildIdentity();
  if (folder.empty() || build.empty())
    folder.clear();
  else
    folder /= fmt::format("{:016x}", llvm::xxh3_64bits(fmt::format(
                                         "{} {} {} {}", build, target.triple,
                                         target.cpu, target.features)));
}

std::optional<std::string> KernelCache::find(std::string_view name) const {
  // Reading a pipe or a device might never end.
  std::error_code ignored;
  if (folder.empty() || !fs::is_regular_file(folder / name, ignored))
    return std::nullopt;
  auto file = llvm::MemoryBuffer::getFile(
      (folder / name).string(), /*IsText=*/false,
      /*RequiresNullTerminator=*/false, /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  auto [checksum, object] = (*file)->getBuffer().split('\n');
  return checksum == checksumOf(folder / name, object)
             ? std::optional(object.str())
             : std::nullopt;
}

void KernelCache::add(std::string_view name, std::string_view object) {
  if (folder.empty())
    return;
  std::error_code ignored;
  madeFolder |= fs::create_directories(folder, ignored);
  addedBytes += object.size();
  addedNames ^= llvm::xxh3_64bits(name);
  llvm::consumeError(llvm::writeToOutput(
      (folder / name).string(), [&](llvm::raw_ostream &stream) {
        stream << checksumOf(folder / name, object) << '\n' << object;
        stream.flush();
        // An error that is left set would end the process when the stream
        // closes.
        auto &file = static_cast<llvm::raw_fd_ostream &>(stream);
        std::error_code error = file.error();
        file.clear_error();
        return llvm::errorCodeToError(error);
      }));
}

namespace {
struct Entry {
  llvm::sys::TimePoint<> used;
  fs::path path;
  uint64_t bytes;
};
} // namespace

static bool isHash(llvm::StringRef text, size_t digits) {
  return text.size() == digits && llvm::all_of(text, llvm::isHexDigit);
}

/// The user may have chosen a folder that holds other files too, so only those
/// named as ours count: `BUILD/KIND_HASH`, and the same with the suffix of a
/// write that was killed.
static std::vector<Entry> listEntries(const fs::path &root) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::recursive_directory_iterator file(root, error), end;
       !error && file != end; file.increment(error)) {
    const fs::path &path = file->path();
    if (file.depth() > 0 || !isHash(path.filename().native(), 16))
      file.disable_recursion_pending();
    llvm::sys::fs::file_status status;
    if (file.depth() == 1 &&
        isHash(llvm::StringRef(path.stem().native()).rsplit('_').second, 24) &&
        !llvm::sys::fs::status(path.native(), status, /*follow=*/false) &&
        is_regular_file(status))
      entries.push_back({std::max(status.getLastAccessedTime(),
                                  status.getLastModificationTime()),
                         path, status.getSize()});
  }
  return entries;
}

// LLVM's `pruneCache` knows only one flat folder of its own file names.
static void shrinkTo(const fs::path &root, uint64_t limit) {
  std::vector<Entry> entries = listEntries(root);
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t total = 0;
  for (const Entry &entry : entries) {
    if ((total += entry.bytes) <= limit)
      continue;
    std::error_code ignored;
    fs::remove(entry.path, ignored);
    // This fails unless the folder is empty.
    fs::remove(entry.path.parent_path(), ignored);
  }
}

absl::Status KernelCache::trim() const {
  if (addedBytes == 0)
    return absl::OkStatus();
  uint64_t limit = uint64_t{256} << 20;
  absl::Status status;
  if (const char *size = std::getenv("MIL_CACHE_SIZE"); size && *size) {
    if (auto policy = llvm::expectedToOptional(llvm::parseCachePruningPolicy(
            fmt::format("cache_size_bytes={}", size))))
      limit = policy->MaxSizeBytes;
    else
      status = invalid("MIL_CACHE_SIZE is '{}'; expected a number of bytes, "
                       "such as 500M",
                       size);
  }
  // Listing a full cache takes longer than compiling a small model. So it is
  // left to chance, which comes up once for each 32nd of the limit written.
  if (madeFolder || addedNames % (limit / 32 + 1) < addedBytes)
    shrinkTo(folder.parent_path(), limit);
  return status;
}

} // namespace mil
