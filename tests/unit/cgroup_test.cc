#include "server/ipc/cgroup.h"

#include "tests/unit/scratch_test.h"

namespace census {
namespace {

using CgroupTest = ScratchTest;

TEST_F(CgroupTest, TheTightestLimitOnTheWayToTheRootHolds) {
  Write("proc/self/cgroup", "0::/pod/server\n");
  Write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  Write("sys/fs/cgroup/pod/memory.max", "max\n");
  Write("sys/fs/cgroup/pod/server/cpu.max", "400000 100000\n");
  Write("sys/fs/cgroup/pod/server/memory.max", "4096\n");
  EXPECT_EQ(ReadCgroupLimits(folder_).cores, 1.5);
  EXPECT_EQ(ReadCgroupLimits(folder_).memory_bytes, 4096);
}

TEST_F(CgroupTest, InVersionOneAContainerHasItsGroupAsTheRoot) {
  Write("proc/self/cgroup", "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(ReadCgroupLimits(folder_).cores, std::nullopt);
  EXPECT_EQ(ReadCgroupLimits(folder_).memory_bytes, 4096);
}

TEST(CgroupLimits, AffordWhatTheScarcerOneAllowsAndAtLeastOne) {
  EXPECT_EQ(CgroupLimits().Affordable(8, 100), 8);
  EXPECT_EQ((CgroupLimits{.cores = 2.5, .memory_bytes = 900}.Affordable(8, 100)), 3);
  EXPECT_EQ((CgroupLimits{.cores = 6, .memory_bytes = 250}.Affordable(8, 100)), 2);
  EXPECT_EQ((CgroupLimits{.cores = 6, .memory_bytes = 50}.Affordable(8, 100)), 1);
}

}  // namespace
}  // namespace census
