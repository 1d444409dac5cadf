#pragma once

#include <cstdint>
#include <string>

namespace flowtrain::gpu {

/// The memory that this process may use: the machine's, or less under a cgroup's limit, as Slurm and containers set.
struct HostMemory {
  int64_t total = 0;
  int64_t available = 0;  ///< Now. Cached files that the kernel can drop count as available.
};

/// `root` stands before /proc and /sys.
HostMemory host_memory(const std::string& root = "");

}  // namespace flowtrain::gpu
