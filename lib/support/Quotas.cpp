//===- Quotas.cpp - What control groups allow the process -----------------===//

#include "lib/support/Quotas.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_split.h"

#include <fstream>
#include <string>
#include <vector>

namespace fs = std::filesystem;

namespace mil {

using Words = std::vector<std::string>;

/// Version 2 has one hierarchy for all controllers, which names none of them.
static const std::string unified;

static bool lists(const std::string &commaSeparated, const std::string &word) {
  return absl::c_linear_search(Words(absl::StrSplit(commaSeparated, ',')),
                               word);
}

/// The process's group in the hierarchy of a controller, or an empty path.
static fs::path groupOf(const fs::path &root, const std::string &controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);)
    if (Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
        fields.size() == 3 && lists(fields[1], controller))
      return fields[2];
  return {};
}

/// The folders of that group and of those above it, as far as they are mounted.
static std::vector<fs::path> foldersOf(const fs::path &root,
                                       const std::string &controller) {
  std::vector<fs::path> folders;
  fs::path group = groupOf(root, controller);
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    // ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS
    Words fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10)
      continue;
    const std::string &type = fields[fields.size() - 3];
    if (controller == unified
            ? type != "cgroup2"
            : type != "cgroup" || !lists(fields.back(), controller))
      continue;
    fs::path below = group.lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..")
      continue;
    folders.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path &name : below)
      folders.push_back(folders.back() / name);
  }
  return folders;
}

/// No limit is spelled `max` or -1, and gives a number that is not positive.
static int64_t readNumber(const fs::path &path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i)
    file >> number;
  return number;
}

static void tighten(std::optional<int64_t> &quota, int64_t amount,
                    int64_t unit = 1) {
  if (amount > 0 && unit > 0)
    quota = std::min(quota.value_or(INT64_MAX), (amount - 1) / unit + 1);
}

Quotas readQuotas(const fs::path &root) {
  Quotas quotas;
  for (const fs::path &group : foldersOf(root, unified)) {
    tighten(quotas.cores, readNumber(group / "cpu.max"),
            readNumber(group / "cpu.max", 1));
    tighten(quotas.memoryBytes, readNumber(group / "memory.max"));
  }
  for (const fs::path &group : foldersOf(root, "cpu"))
    tighten(quotas.cores, readNumber(group / "cpu.cfs_quota_us"),
            readNumber(group / "cpu.cfs_period_us"));
  for (const fs::path &group : foldersOf(root, "memory"))
    tighten(quotas.memoryBytes, readNumber(group / "memory.limit_in_bytes"));
  return quotas;
}

} // namespace mil
