#include "gpu/tape/arena.h"

#include <fmt/core.h>

#include <algorithm>

namespace flowtrain::gpu {

Tensor Arena::take(DType type, int64_t rows, int64_t cols) {
  Tensor tensor{nullptr, type, rows, cols, rows > 1 ? backend_.row_stride(cols) : cols};
  const int64_t bytes = round_up(tensor.bytes(), alignment);
  // The newest match is the likeliest to be in cache.
  auto match = std::find_if(recycled_.rbegin(), recycled_.rend(),
                            [&](const Tensor& old) { return old.bytes() == tensor.bytes(); });
  // Sizes match less often than in the worst batch, whose sides are equal. A larger tensor beats growing.
  if (match == recycled_.rend() && capacity_ > 0 && used_ + bytes > capacity_) {
    match = std::find_if(recycled_.rbegin(), recycled_.rend(),
                         [&](const Tensor& old) { return old.bytes() > tensor.bytes(); });
  }
  if (match != recycled_.rend()) {
    tensor.data = match->data;
    recycled_.erase(std::next(match).base());
    return tensor;
  }

  if (used_ + bytes <= capacity_) {
    tensor.data = static_cast<std::byte*>(block_.get()) + used_;
  } else if (used_ + bytes <= budget_) {
    tensor.data = overflow_.emplace_back(backend_.allocate(tensor.bytes())).get();  // Exact, for sanitizers.
  } else {
    throw OutOfMemory(
        fmt::format("one pass needs more than the {} MiB that the device has for activations", budget_ >> 20));
  }
  used_ += bytes;
  return tensor;
}

void Arena::reset() {
  // A smaller batch can recycle a little less than the worst one did.
  if (used_ > capacity_) resize(std::min(budget_, used_ + used_ / 16));
  used_ = 0;
  recycled_.clear();
}

void Arena::resize(int64_t bytes) {
  clear();
  block_ = backend_.allocate(bytes);
  capacity_ = bytes;
}

void Arena::clear() {
  overflow_.clear();
  recycled_.clear();
  block_.reset();
  capacity_ = used_ = 0;
}

}  // namespace flowtrain::gpu
