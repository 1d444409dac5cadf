#include "gpu/host_memory.h"

#include "tests/support/sandbox.h"

namespace flowtrain::test {
namespace {

constexpr int64_t gibibyte = int64_t{1} << 30;

/// A machine of 64 GiB, of which 32 are available.
class HostMemory : public testing::Test, public Sandbox {
 protected:
  HostMemory() { write("proc/meminfo", "MemTotal: 67108864 kB\nMemFree: 1 kB\nMemAvailable: 33554432 kB\n"); }

  void set(const std::string& file, int64_t gibibytes) {
    write("sys/fs/cgroup/" + file, std::to_string(gibibytes * gibibyte));
  }
  void expect(int64_t total, int64_t available) {
    const gpu::HostMemory memory = gpu::host_memory(path("."));
    EXPECT_EQ(memory.total, total * gibibyte);
    EXPECT_EQ(memory.available, available * gibibyte);
  }
};

TEST_F(HostMemory, IsTheMachinesWithNoLimit) {
  expect(64, 32);
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/memory.max", "max\n");
  expect(64, 32);
}

TEST_F(HostMemory, HeedsAGroupAboveItsOwnAsUnderSlurmAndCountsCachedFilesAsFree) {
  write("proc/self/cgroup", "0::/slurm/job/step\n");
  write("sys/fs/cgroup/slurm/job/step/memory.max", "max\n");
  set("slurm/job/memory.max", 8);
  set("slurm/job/memory.current", 7);
  write("sys/fs/cgroup/slurm/job/memory.stat", "anon 5\nactive_file 1073741824\ninactive_file 2147483648\n");
  expect(8, 4);
}

TEST_F(HostMemory, HeedsTheFirstVersionInAContainerThatSeesOnlyItsOwnGroup) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n");
  set("memory/memory.limit_in_bytes", 4);
  set("memory/memory.usage_in_bytes", 1);
  expect(4, 3);
}

}  // namespace
}  // namespace flowtrain::test
