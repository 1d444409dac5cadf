#include "gpu/tape/arena.h"

#include <fmt/core.h>

#include <algorithm>

namespace flowtrain::gpu {

Tensor Arena::take(DType type, int64_t rows, int64_t cols) {
  const Tensor tensor = find_room(type, rows, cols);
  if (marked_) marked_->push_back(tensor);
  return tensor;
}

void Arena::recycle(const Tensor& tensor) {
  recycled_.push_back(tensor);
  if (marked_) std::erase_if(*marked_, [&](const Tensor& each) { return each.data == tensor.data; });
}

void Arena::release(std::span<const Tensor> kept) {
  for (const Tensor& tensor : marked_.value()) {
    if (std::ranges::find(kept, tensor.data, &Tensor::data) == kept.end()) recycled_.push_back(tensor);
  }
  marked_.reset();
}

Tensor Arena::find_room(DType type, int64_t rows, int64_t cols) {
  Tensor tensor{nullptr, type, rows, cols, rows > 1 ? backend_.row_stride(cols) : cols};
  const int64_t bytes = round_up(tensor.bytes(), alignment);
  // The newest match is the likeliest to be in cache.
  auto match = std::find_if(recycled_.rbegin(), recycled_.rend(),
                            [&](const Tensor& old) { return old.bytes() == tensor.bytes(); });
  // Sizes may match less often than in the worst batch. A larger tensor beats growing.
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
  marked_.reset();
}

void Arena::resize(int64_t bytes) {
  clear();
  block_ = backend_.allocate(bytes);
  capacity_ = bytes;
}

void Arena::clear() {
  overflow_.clear();
  recycled_.clear();
  marked_.reset();
  block_.reset();
  capacity_ = used_ = 0;
}

}  // namespace flowtrain::gpu
