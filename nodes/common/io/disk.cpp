#include "nodes/common/io/disk.h"

#include <linux/magic.h>
#include <sys/vfs.h>

namespace flowtrain {

Disk disk_of(Path folder) {
  struct statfs disk{};
  while (::statfs(folder.c_str(), &disk) != 0 && folder.has_relative_path()) folder = folder.parent_path();
  return {.free_bytes = disk.f_blocks == 0 ? UINT64_MAX : disk.f_bavail * disk.f_frsize,
          .is_memory = disk.f_type == TMPFS_MAGIC};
}

}  // namespace flowtrain
