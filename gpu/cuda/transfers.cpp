#include "gpu/cuda/transfers.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace flowtrain::gpu::cuda {
namespace {

constexpr int64_t stage_bytes = 8 << 20;

int64_t row_bytes(const Tensor& tensor) { return tensor.cols * size_of(tensor.type); }
int64_t pitch(const Tensor& tensor) { return tensor.stride * size_of(tensor.type); }
bool is_dense(const Tensor& tensor) { return tensor.rows == 1 || tensor.stride == tensor.cols; }

Tensor dense_like(const Tensor& tensor, void* data) {
  return {data, tensor.type, tensor.rows, tensor.cols, tensor.cols};
}

void copy(const Tensor& to, const Tensor& from, cudaMemcpyKind kind, cudaStream_t stream) {
  // A flat buffer's one row can be longer than the largest pitch.
  if (is_dense(to) && is_dense(from)) {
    check(cudaMemcpyAsync(to.data, from.data, to.rows * row_bytes(to), kind, stream), "cudaMemcpyAsync");
  } else {
    check(cudaMemcpy2DAsync(to.data, pitch(to), from.data, pitch(from), row_bytes(to), to.rows, kind, stream),
          "cudaMemcpy2DAsync");
  }
}

}  // namespace

Uploader::Uploader(cudaStream_t compute, bool second_stream)
    : compute_(compute), copy_(second_stream ? make_stream() : nullptr), copied_(make_event()) {
  for (Stage& stage : stages_) {
    stage = {allocate_pinned(stage_bytes), second_stream ? allocate_device(stage_bytes) : nullptr, make_event()};
  }
}

void Uploader::upload(const Tensor& to, const void* host) {
  if (to.rows == 0 || to.cols == 0) return;
  const int64_t cols = std::min(to.cols, stage_bytes / size_of(to.type));
  const int64_t rows = std::max<int64_t>(1, stage_bytes / row_bytes(to));
  for (int64_t row = 0; row < to.rows; row += rows) {
    for (int64_t col = 0; col < to.cols; col += cols) {
      upload_piece(to.row_range(row, std::min(rows, to.rows - row)).col_range(col, std::min(cols, to.cols - col)),
                   static_cast<const std::byte*>(host) + (row * to.cols + col) * size_of(to.type));
    }
  }
}

void Uploader::upload_piece(const Tensor& to, const void* host) {
  const int64_t bytes = to.rows * row_bytes(to);
  if (used_ + bytes > stage_bytes) {
    check(cudaEventRecord(stages_[0].emptied.get(), compute_), "cudaEventRecord");
    std::swap(stages_[0], stages_[1]);
    check(cudaEventSynchronize(stages_[0].emptied.get()), "cudaEventSynchronize");
    used_ = 0;
  }
  const auto in = [&](void* stage) { return dense_like(to, static_cast<std::byte*>(stage) + used_); };
  const Tensor pinned = in(stages_[0].host.get());
  std::memcpy(pinned.data, host, bytes);
  if (copy_) {
    const Tensor landed = in(stages_[0].device.get());
    copy(landed, pinned, cudaMemcpyHostToDevice, copy_.get());
    check(cudaEventRecord(copied_.get(), copy_.get()), "cudaEventRecord");
    check(cudaStreamWaitEvent(compute_, copied_.get(), 0), "cudaStreamWaitEvent");
    copy(to, landed, cudaMemcpyDeviceToDevice, compute_);
  } else {
    copy(to, pinned, cudaMemcpyHostToDevice, compute_);
  }
  used_ += round_up(bytes, alignment);
}

Backend::Download Downloader::download_later(const Tensor& from) {
  const size_t bytes = from.rows * row_bytes(from);
  const size_t size = std::bit_ceil(std::max<size_t>(bytes, alignment));
  const auto free =
      std::ranges::find_if(slots_, [&](const auto& slot) { return slot.use_count() == 1 && slot->bytes == size; });
  const std::shared_ptr<Slot> slot = free != slots_.end()
                                         ? *free
                                         : slots_.emplace_back(std::make_shared<Slot>(
                                               Slot{allocate_pinned(static_cast<int64_t>(size)), size, make_event()}));
  copy(dense_like(from, slot->memory.get()), from, cudaMemcpyDeviceToHost, compute_);
  check(cudaEventRecord(slot->filled.get(), compute_), "cudaEventRecord");
  return [slot, bytes](void* host) {
    check(cudaEventSynchronize(slot->filled.get()), "the GPU's queued work");
    std::memcpy(host, slot->memory.get(), bytes);
  };
}

void zero(cudaStream_t stream, const Tensor& tensor) {
  if (is_dense(tensor)) {
    check(cudaMemsetAsync(tensor.data, 0, tensor.rows * row_bytes(tensor), stream), "cudaMemsetAsync");
  } else {
    check(cudaMemset2DAsync(tensor.data, pitch(tensor), 0, row_bytes(tensor), tensor.rows, stream),
          "cudaMemset2DAsync");
  }
}

}  // namespace flowtrain::gpu::cuda
