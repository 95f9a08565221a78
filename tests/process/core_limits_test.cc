#include "process/core_limits.h"

#include <gtest/gtest.h>

#include <fstream>

#include "base/files/temporary_directory.h"

namespace stackpoll::test {
namespace {

TEST(CpuQuota, IsTheLeastOfAGroupAndItsAncestors) {
  const TemporaryDirectory root;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text << '\n';
  };
  write("jobs/cpu.max", "20000 100000");
  write("jobs/one/cpu.max", "150000 100000");
  write("free/cpu.max", "max 100000");
  write("cpu,cpuacct/old/cpu.cfs_quota_us", "50000");
  write("cpu,cpuacct/old/cpu.cfs_period_us", "100000");
  EXPECT_EQ(FindCpuQuota("0::/jobs/one\n", root.path()), 200);
  EXPECT_EQ(FindCpuQuota("0::/free\n", root.path()), std::nullopt);
  EXPECT_EQ(FindCpuQuota("5:cpuset:/jobs\n4:cpu,cpuacct:/old\n0::/\n", root.path()), 500);
  EXPECT_EQ(FindCpuQuota("", root.path()), std::nullopt);
}

}  // namespace
}  // namespace stackpoll::test
