#pragma once

// All that the kernels use and plain C++ cannot say: launches, shared memory and PTX. The tests' emulated device
// replaces this one file.

#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>

#include <cstdint>

#include "gpu/cuda/status.h"

namespace flowtrain::gpu::cuda {

template <class... Parameters, class... Arguments>
void start_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                  const Arguments&... arguments) {
  kernel<<<grid, block, shared_bytes, stream>>>(arguments...);
}

/// The block's shared memory, of the size that its launch asked for.
template <class T>
__device__ inline T* shared_memory() {
  extern __shared__ uint4 dynamic_memory[];
  return reinterpret_cast<T*>(dynamic_memory);
}

/// Two floats, rounded to the nearest bf16.
__device__ inline uint32_t to_bf16_pair(float low, float high) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
  return pair.x | static_cast<uint32_t>(pair.y) << 16;
}

/// Computes tanh with a relative error of 2^-11, which bf16's rounding hides.
__device__ inline float rough_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Computes 2^x with an error of 2 units in the last place, and flushes denormals to zero.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Starts a copy of 16 aligned bytes from global to shared memory.
__device__ inline void copy_async(void* shared, const void* global) { __pipeline_memcpy_async(shared, global, 16); }

/// Waits for this thread's copies. Other threads see them after a barrier.
__device__ inline void await_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

/// PTX's ldmatrix.x4: lanes 8i to 8i + 7 point at the rows of 8 × 8 matrix i, in shared memory. From each matrix a
/// lane gets row lane / 4, columns 2 * (lane % 4) and the next; or those of the transpose.
template <bool Transposed>
__device__ inline void load_matrices(uint32_t (&to)[4], const void* row) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  }
}

/// PTX's mma.m16n8k16 on bf16: c[16, 8] += a[16, 16] · b[16, 8], over a warp.
__device__ inline void multiply_matrices(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  __trap();  // The back end refuses bf16 on such a GPU.
#endif
}

}  // namespace flowtrain::gpu::cuda
