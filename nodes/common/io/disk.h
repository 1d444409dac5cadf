#pragma once

#include "nodes/common/io/file.h"

namespace flowtrain {

struct Disk {
  uint64_t free_bytes = 0;  ///< The largest number where the file system does not say.
  bool is_memory = false;
};

/// The one that holds the folder, or will once it is made.
Disk disk_of(Path folder);

}  // namespace flowtrain
