#include "nodes/common/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace flowtrain {

Pages::Pages(size_t bytes)
    : data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      size_(bytes) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
  madvise(data_, size_, MADV_HUGEPAGE);  // Only a hint: fewer faults, and fewer misses of the TLB.
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Pages::forget(size_t bytes) { madvise(data_, bytes - bytes % getpagesize(), MADV_DONTNEED); }

}  // namespace flowtrain
