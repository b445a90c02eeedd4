//===- Quotas.h - What control groups allow the process -------------------===//
//
// A container sees all the cores and memory of its host. Past its quota of the
// one it is stalled, and past that of the other it is killed.
//
//===----------------------------------------------------------------------===//

#ifndef MIL_LIB_SUPPORT_QUOTAS_H
#define MIL_LIB_SUPPORT_QUOTAS_H

#include <cstdint>
#include <filesystem>
#include <optional>

namespace mil {

struct Quotas {
  /// Processor time, in cores, rounded up.
  std::optional<int64_t> cores;
  std::optional<int64_t> memoryBytes;
};

/// The tightest that the process's groups and those above them set, in either
/// version of cgroups. `root` is the folder that holds `proc`.
Quotas readQuotas(const std::filesystem::path &root = "/");

} // namespace mil

#endif // MIL_LIB_SUPPORT_QUOTAS_H
