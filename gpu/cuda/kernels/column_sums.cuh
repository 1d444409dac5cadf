#pragma once

// Sums down the rows, in an order that only the shapes decide: each block sums some rows into a row of partial sums
// in scratch, and a second kernel adds those up.

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {

/// Up to three sums of one width.
struct ColumnSums {
  static constexpr int most = 3;

  /// Takes as many blocks as scratch has room for, up to `wanted`.
  ColumnSums(const Queue& queue, std::initializer_list<Gradient> gradients, int64_t wanted);

  /// The shared memory that `add_block` needs.
  static size_t shared_bytes(const Shape& shape) { return shape.threads * (shape.threads_y - 1) * sizeof(Pack); }

  /// Adds `sum` over threadIdx.y, as partial sum `block` of sum `which`. Every thread of the block must call it.
  __device__ void add_block(int which, int64_t block, int64_t column, Pack sum, float* shared) const {
    const int others = blockDim.x * (blockDim.y - 1);
    __syncthreads();
    if (threadIdx.y > 0) FOR_PACK(i) shared[i * others + (threadIdx.y - 1) * blockDim.x + threadIdx.x] = sum[i];
    __syncthreads();
    if (threadIdx.y > 0) return;
    for (int other = threadIdx.x; other < others; other += blockDim.x) FOR_PACK(i) sum[i] += shared[i * others + other];
    Layout<float, true>::store(partial, which * blocks + block, column, sum);
  }

  /// Queues the kernel that adds up the partial sums.
  void finish(const Queue& queue) const;

  Gradient results[most];
  int count = 0;
  int64_t blocks = 0;
  Tensor partial;  // f32 [count * blocks, whole packs]
};

}  // namespace flowtrain::gpu::cuda
