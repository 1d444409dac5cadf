#pragma once

// Takes the place of the real file of this name, and gives a host compiler the rest of what nvcc builds in. The
// layouts of ldmatrix and mma are those of the PTX ISA's "Matrix Fragments for mma.m16n8k16".

#include <algorithm>
#include <cstring>

#include "gpu/cuda/status.h"
#include "tests/gpu/emulator/bf16.h"
#include "tests/gpu/emulator/settings.h"
#include "tests/gpu/emulator/threads.h"

#define threadIdx (flowtrain::emulator::builtins.thread)
#define blockIdx (flowtrain::emulator::builtins.block)
#define blockDim (flowtrain::emulator::builtins.block_size)
#define gridDim (flowtrain::emulator::builtins.grid_size)
#ifndef __launch_bounds__
#define __launch_bounds__(...)
#endif

namespace flowtrain::gpu::cuda {

using std::isfinite;
using std::min;

inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float x) { return std::bit_cast<uint32_t>(x); }
inline int __popc(uint32_t bits) { return std::popcount(bits); }
inline void __syncthreads() { emulator::block_barrier(); }

/// Gives `combine` each lane's `Part`, once the whole warp has come.
template <class Part, class Combine>
void with_warp(Part& mine, Combine /*combine*/) {
  emulator::warp_collective(&mine, [](const emulator::Lanes& lanes) {
    Combine{}([&](int lane) -> Part& { return *static_cast<Part*>(lanes[lane]); });
  });
}

inline int own_lane() { return static_cast<int>((threadIdx.y * blockDim.x + threadIdx.x) % 32); }

inline void __syncwarp() {
  int nothing = 0;
  with_warp(nothing, [](auto /*lane*/) {});
}

template <class T>
T __shfl_sync(unsigned mask, T value, int from) {
  if (mask != 0xffffffff) emulator::die("only whole warps are emulated");
  struct {
    T given, got;
    int from;
  } mine{value, {}, from % 32};
  with_warp(mine, [](auto lane) {
    for (int i = 0; i < 32; ++i) lane(i).got = lane(lane(i).from).given;
  });
  return mine.got;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return __shfl_sync(mask, value, own_lane() ^ flipped);
}

inline uint32_t __ballot_sync(unsigned /*mask*/, bool vote) {
  uint32_t mine = vote ? 1 : 0;
  with_warp(mine, [](auto lane) {
    uint32_t votes = 0;
    for (int i = 0; i < 32; ++i) votes |= lane(i) << i;
    for (int i = 0; i < 32; ++i) lane(i) = votes;
  });
  return mine;
}

template <class... Parameters, class... Arguments>
void start_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream,
                  const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel's parameters take at most 4 KiB");
  emulator::queue_kernel(reinterpret_cast<const void*>(kernel), grid, block, shared_bytes, stream,
                         [=] { kernel(arguments...); });
}

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::builtins.shared);
}

inline uint32_t to_bf16_pair(float low, float high) {
  return emulator::to_bf16(low) | uint32_t{emulator::to_bf16(high)} << 16;
}
inline float rough_tanh(float x) { return std::tanh(x); }
inline float fast_exp2(float x) { return std::exp2(x); }
inline void copy_async(void* shared, const void* global) { emulator::start_copy(shared, global); }
inline void await_copies() { emulator::finish_copies(); }

template <bool Transposed>
void load_matrices(uint32_t (&to)[4], const void* row) {
  emulator::require_shared(row);
  struct {
    const uint16_t* row;
    uint32_t* to;
  } mine{static_cast<const uint16_t*>(row), to};
  with_warp(mine, [](auto lane) {
    for (int i = 0; i < 32; ++i) {
      for (int matrix = 0; matrix < 4; ++matrix) {
        const auto at = [&](int r, int c) -> uint32_t {
          return lane(8 * matrix + (Transposed ? c : r)).row[Transposed ? r : c];
        };
        lane(i).to[matrix] = at(i / 4, 2 * (i % 4)) | at(i / 4, 2 * (i % 4) + 1) << 16;
      }
    }
  });
}

inline void multiply_matrices(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  struct {
    float* c;
    const uint32_t* a;
    uint32_t b[2];
  } mine{c, a, {b0, b1}};
  with_warp(mine, [](auto lane) {
    const auto half = [](uint32_t pair, int which) {
      return emulator::from_bf16(static_cast<uint16_t>(pair >> 16 * which));
    };
    float left[16][16];
    float right[8][16];
    for (int k = 0; k < 16; ++k) {
      for (int row = 0; row < 16; ++row)
        left[row][k] = half(lane(row % 8 * 4 + k % 8 / 2).a[row / 8 + k / 8 * 2], k % 2);
      for (int col = 0; col < 8; ++col) right[col][k] = half(lane(col * 4 + k % 8 / 2).b[k / 8], k % 2);
    }
    for (int row = 0; row < 16; ++row) {
      for (int col = 0; col < 8; ++col) {
        float sum = 0;
        for (int k = 0; k < 16; ++k) sum += left[row][k] * right[col][k];
        lane(row % 8 * 4 + col / 2).c[row / 8 * 2 + col % 2] += sum;
      }
    }
  });
}

}  // namespace flowtrain::gpu::cuda
