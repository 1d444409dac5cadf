#include "nodes/corpus/scratch/shared_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace flowtrain {

SharedFile::~SharedFile() { ::close(descriptor_); }

uint64_t SharedFile::lend() {
  const std::lock_guard lock(mutex_);
  if (unused_.empty()) return std::exchange(end_, end_ + extent_bytes);
  const uint64_t extent = unused_.back();
  unused_.pop_back();
  return extent;
}

void SharedFile::take_back(const std::vector<uint64_t>& extents) {
  for (const uint64_t extent : extents)
    ::fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(extent), extent_bytes);
  const std::lock_guard lock(mutex_);
  unused_.insert(unused_.end(), extents.rbegin(), extents.rend());
}

}  // namespace flowtrain
