#pragma once

#include <algorithm>

#include "gpu/cuda/kernels.h"
#include "gpu/cuda/kernels/intrinsics.cuh"

namespace flowtrain::gpu::cuda {

constexpr int warp_size = 32;
constexpr unsigned all_lanes = 0xffffffff;
constexpr float log2_e = 1.4426950408889634F;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

struct Shape {
  int64_t blocks = 1;
  int64_t blocks_y = 1;
  int64_t threads = 1;
  int64_t threads_y = 1;
  size_t shared_bytes = 0;
};

/// Does nothing for an empty grid, which CUDA would refuse.
template <class... Parameters, class... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), const Shape& shape, const Arguments&... arguments) {
  if (shape.blocks == 0 || shape.blocks_y == 0) return;
  if (shape.blocks > INT32_MAX) throw std::runtime_error("the tensor is too large for one launch");
  if (shape.shared_bytes > (48 << 10)) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shape.shared_bytes)),
          "cudaFuncSetAttribute");
  }
  start_kernel(kernel, dim3(shape.blocks, shape.blocks_y), dim3(shape.threads, shape.threads_y), shape.shared_bytes,
               queue.stream, arguments...);
  check(cudaGetLastError(), "a kernel launch");
}

/// Combines `value` over each run of `Lanes` lanes, in a fixed order. Every lane of the warp must call it.
template <int Lanes = warp_size, class T, class Combine>
__device__ inline T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value = combine(value, __shfl_xor_sync(all_lanes, value, mask));
  return value;
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines each of `values` over the threads that share a threadIdx.y, whose number is a multiple of 32. Every
/// thread of the block must call it. `exchange` is Count * 32 items of shared memory, which may be used again only
/// after a later barrier.
template <int Count, class T, class Combine>
__device__ inline void across_row(T (&values)[Count], T* exchange, Combine combine) {
  const int warps = blockDim.x / warp_size;
  T* mine = exchange + threadIdx.y * warps * Count;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    values[i] = across_lanes(values[i], combine);
    if (threadIdx.x % warp_size == 0) mine[threadIdx.x / warp_size * Count + i] = values[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = mine[i];
  for (int warp = 1; warp < warps; ++warp) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = combine(values[i], mine[warp * Count + i]);
  }
}

}  // namespace flowtrain::gpu::cuda
