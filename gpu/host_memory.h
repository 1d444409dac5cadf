#pragma once

// Finds out how much of the host's memory this process may use.

#include <cstdint>
#include <string>

namespace flowtrain::gpu {

/// The memory that this process may use: the machine's, or less under a cgroup's limit, as Slurm and containers set.
struct HostMemory {
  int64_t total = 0;
  int64_t available = 0;  ///< The bytes available now, counting cached files that the kernel can drop.
};

/// Reads the host's memory and the cgroup's limits from /proc and /sys, with `root` put before those paths.
HostMemory host_memory(const std::string& root = "");

}  // namespace flowtrain::gpu
