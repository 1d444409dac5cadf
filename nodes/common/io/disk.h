#pragma once

// This header tells how much room a folder's file system has, and whether that file system lies in memory.

#include "nodes/common/io/file.h"

namespace flowtrain {

struct Disk {
  uint64_t free_bytes = 0;  ///< The largest number where the file system does not say.
  bool is_memory = false;
};

/// Describes the disk that holds the folder, or that will hold it once the folder is made.
Disk disk_of(Path folder);

}  // namespace flowtrain
