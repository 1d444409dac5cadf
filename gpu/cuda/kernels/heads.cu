// Rotary positions, which turn the heads of queries and keys before attention.

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {
namespace {

constexpr int block_threads = 256;

/// A thread for each of rows * cols places.
Shape element_shape(int64_t rows, int64_t cols) {
  return {.blocks = ceil_div(rows * cols, block_threads), .threads = block_threads};
}

/// This thread's place under `element_shape`. Its row may be past the end.
__device__ inline Place element_place(int64_t cols) {
  const int64_t index = static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x;
  return {index / cols, index % cols};
}

/// A thread turns one pair of channels in every head of a row, since they share the angle.
template <class T>
__global__ void rotate_kernel(RotateArgs args) {
  const int64_t half = args.frequencies.cols;
  const auto [row, pair] = element_place(half);
  if (row >= args.x.rows) return;
  const auto position = static_cast<float>(static_cast<const int32_t*>(args.positions.data)[row]);
  const float angle = position * static_cast<const float*>(args.frequencies.data)[pair];
  const float cosine = cosf(angle);
  const float sine = args.reverse ? -sinf(angle) : sinf(angle);
  T* channels = Layout<T, false>::row(args.x, row);
  for (int64_t column = pair; column < args.x.cols; column += 2 * half) {
    const float x = to_float(channels[column]);
    const float y = to_float(channels[column + half]);
    assign(channels[column], x * cosine - y * sine);
    assign(channels[column + half], y * cosine + x * sine);
  }
}

}  // namespace

void rotate(const Queue& queue, const RotateArgs& args) {
  launch(queue, args.x.type == DType::bf16 ? rotate_kernel<Bf16> : rotate_kernel<float>,
         element_shape(args.x.rows, args.frequencies.cols), args);
}

}  // namespace flowtrain::gpu::cuda
