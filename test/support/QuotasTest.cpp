//===- QuotasTest.cpp - Control groups, on made-up file systems -----------===//

#include "lib/support/Quotas.h"

#include "gtest/gtest.h"

#include <cstdlib>
#include <fstream>

namespace fs = std::filesystem;

namespace mil {
namespace {

Quotas quotasIn(std::initializer_list<std::pair<fs::path, std::string>> files) {
  std::string root = testing::TempDir() + "quotas-XXXXXX";
  EXPECT_TRUE(mkdtemp(root.data()));
  for (const auto &[name, text] : files) {
    fs::create_directories(root / name.parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  Quotas quotas = readQuotas(root);
  fs::remove_all(root);
  return quotas;
}

constexpr const char *unifiedMount =
    "35 24 0:30 / /cg rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate";

TEST(Quotas, TheTightestOfTheGroupsAboveHolds) {
  Quotas quotas = quotasIn({{"proc/self/cgroup", "0::/pod/job"},
                            {"proc/self/mountinfo", unifiedMount},
                            {"cg/pod/cpu.max", "250000 100000"},
                            {"cg/pod/memory.max", "2000"},
                            {"cg/pod/job/cpu.max", "max 100000"},
                            {"cg/pod/job/memory.max", "1000"},
                            {"cg/other/memory.max", "10"}});
  EXPECT_EQ(quotas.cores, 3);
  EXPECT_EQ(quotas.memoryBytes, 1000);
}

TEST(Quotas, AContainerOfVersion1MountsItsOwnGroup) {
  Quotas quotas = quotasIn(
      {{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n"
                            "3:memory:/docker/a\n0::/"},
       {"proc/self/mountinfo",
        "40 30 0:31 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:32 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "42 30 0:33 /docker/a /cg/memory ro - cgroup cgroup rw,memory"},
       {"cg/cpu/cpu.cfs_quota_us", "50000"},
       {"cg/cpu/cpu.cfs_period_us", "100000"},
       {"cg/memory/memory.limit_in_bytes", "536870912"}});
  EXPECT_EQ(quotas.cores, 1);
  EXPECT_EQ(quotas.memoryBytes, 512 << 20);
}

TEST(Quotas, NoneMayBeSet) {
  for (const Quotas &quotas :
       {quotasIn({}), quotasIn({{"proc/self/cgroup", "0::/"},
                                {"proc/self/mountinfo", unifiedMount},
                                {"cg/cpu.max", "max 100000"},
                                {"cg/memory.max", "max"}})}) {
    EXPECT_FALSE(quotas.cores);
    EXPECT_FALSE(quotas.memoryBytes);
  }
}

} // namespace
} // namespace mil
