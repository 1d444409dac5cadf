#include "nodes/common/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace flowtrain {

Pages::Pages(size_t bytes)
    : data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      size_(bytes) {
  if (data_ == MAP_FAILED) throw std::bad_alloc();
  // Only a hint, for fewer faults and fewer misses of the TLB. It spares the start, which is all that small data touch.
  constexpr size_t start = 2 << 20;
  if (size_ > start) madvise(data<char>() + start, size_ - start, MADV_HUGEPAGE);
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Pages::forget(size_t bytes) { madvise(data_, bytes - bytes % getpagesize(), MADV_DONTNEED); }

}  // namespace flowtrain
