#include "gpu/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>

namespace flowtrain::gpu {
namespace {

/// The number after this word of the file, or with no word its first.
std::optional<int64_t> number_in(const std::string& path, const std::string& word = "") {
  std::ifstream file(path);
  for (std::string seen; seen != word && file >> seen;) continue;
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// Where one version of cgroups keeps its figures.
struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* cache_prefix;  ///< Of the cached files' entries in memory.stat.
};

constexpr CgroupFiles version_1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"};
constexpr CgroupFiles version_2{"/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

/// Each group above the process's own limits it too. In a container, only the top one may be there to see.
void heed_groups(const std::string& root, const CgroupFiles& files, std::string group, HostMemory& memory) {
  for (;; group.resize(group.rfind('/'))) {
    std::string folder = root + files.mount;
    folder += group;
    if (const std::optional<int64_t> limit = number_in(folder + files.limit); limit && *limit < INT64_MAX / 2) {
      int64_t used = number_in(folder + files.usage).value_or(0);
      for (const char* list : {"active_file", "inactive_file"})
        used -= number_in(folder + "/memory.stat", std::string(files.cache_prefix) + list).value_or(0);
      memory = {std::min(memory.total, *limit),
                std::min(memory.available, *limit - std::clamp<int64_t>(used, 0, *limit))};
    }
    if (!group.starts_with('/')) return;
  }
}

}  // namespace

HostMemory host_memory(const std::string& root) {
  const std::string meminfo = root + "/proc/meminfo";
  const int64_t kibibytes =
      number_in(meminfo, "MemTotal:").value_or(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 10);
  HostMemory memory{kibibytes << 10, number_in(meminfo, "MemAvailable:").value_or(kibibytes) << 10};
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, group;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (controllers.empty()) heed_groups(root, version_2, group, memory);
    if (controllers.find("memory") != std::string::npos) heed_groups(root, version_1, group, memory);
  }
  return memory;
}

}  // namespace flowtrain::gpu
