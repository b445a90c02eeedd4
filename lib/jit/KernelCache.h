//===- KernelCache.h - Compiled kernels on disk ---------------------------===//
//
// A file for each kernel, in a folder for each target and build of this
// library. Files appear whole and carry a checksum, so processes can share the
// cache and a damaged entry is only a miss. So is any failure to read or write.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_JIT_KERNELCACHE_H
#define MIL_LIB_JIT_KERNELCACHE_H

#include "absl/status/status.h"
#include "passes/codegen/target/Target.h"

#include <filesystem>
#include <optional>
#include <string_view>

namespace mil {

class KernelCache {
public:
  /// Uses `$MIL_CACHE_DIR`, which turns the cache off when empty, or else
  /// `mil-mlir` in the user's cache folder.
  explicit KernelCache(const codegen::Target &target);

  std::optional<std::string> find(std::string_view name) const;
  void add(std::string_view name, std::string_view object);
  /// Call it after the last `add`. Removes the entries of any build that were
  /// used longest ago, until the cache is within `$MIL_CACHE_SIZE`. If that is
  /// not a size, the default holds and the status says so.
  absl::Status trim() const;

private:
  std::filesystem::path folder;
  uint64_t addedBytes = 0;
  /// A hash of the names that were added.
  uint64_t addedNames = 0;
  bool madeFolder = false;
};

} // namespace mil

#endif // MIL_LIB_JIT_KERNELCACHE_H
