//===- KernelCache.cpp - Compiled kernels on disk -------------------------===//

#include "lib/jit/KernelCache.h"

#include "fmt/format.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Error.h"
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

void KernelCache::add(std::string_view name, std::string_view object) const {
  if (folder.empty())
    return;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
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

} // namespace mil
