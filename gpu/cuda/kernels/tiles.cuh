#pragma once

// Matrix tiles for attention. A block holds tiles of `Rows` rows in shared memory, and each of its warps multiplies 16
// of those rows: on tensor cores in bf16, and with plain arithmetic in f32.

#include <type_traits>

#include "gpu/cuda/kernels/packs.cuh"

namespace flowtrain::gpu::cuda {

constexpr int warp_rows = 16;

__device__ inline int lane() { return threadIdx.x % warp_size; }
/// The first of this warp's rows in a tile.
__device__ inline int warp_row() { return threadIdx.x / warp_size * warp_rows; }

/// A warp's [16, Cols] f32 matrix in registers, spread over the lanes as mma's accumulators are.
template <int Cols>
struct Fragment {
  float values[Cols / 8][4] = {};

  /// Calls `use(value, half, column)` for this lane's elements. Their row is lane / 4 + 8 * half.
  template <class Use>
  __device__ void for_each(const Use& use) {
#pragma unroll
    for (int j = 0; j < Cols / 8; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) use(values[j][i], i / 2, 8 * j + 2 * (lane() % 4) + i % 2);
    }
  }

  /// Calls `use(value, other_value, half, column)` for this lane's elements of this fragment and of `other`.
  template <class Use>
  __device__ void zip(Fragment& other, const Use& use) {
#pragma unroll
    for (int j = 0; j < Cols / 8; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) use(values[j][i], other.values[j][i], i / 2, 8 * j + 2 * (lane() % 4) + i % 2);
    }
  }
};

/// The tile row of a Fragment's element.
__device__ inline int fragment_row(int half) { return warp_row() + lane() / 4 + 8 * half; }

/// One head of one sequence in global memory.
template <class T>
struct HeadRows {
  T* data;
  int64_t stride;
  int rows;
  int cols;
  bool aligned;  ///< Each row is whole, aligned runs of 16 bytes.
};

/// [Rows, Dim] in shared memory, for a block of 2 * Rows threads.
template <class T, int Rows, int Dim>
struct Tile {
  static constexpr int run = 16 / sizeof(T);  // Elements in one access.
  static constexpr int runs = Dim / run;
  static constexpr int threads = Rows / warp_rows * warp_size;

  T values[Rows][Dim + run];  // The padding puts neighbouring rows in different banks.

  /// Starts to load the rows from `first` on, with zeros beyond the head's rows and columns.
  __device__ void load(const HeadRows<T>& from, int first) {
    const T* source = from.data + first * from.stride;
    if (!from.aligned) {
      for (int i = threadIdx.x; i < Rows * Dim; i += threads) {
        const int r = i / Dim;
        const int c = i % Dim;
        values[r][c] = first + r < from.rows && c < from.cols ? source[r * from.stride + c] : T{};
      }
      return;
    }
    // If this loop were unrolled, its addresses would be hoisted out of the caller's loop, into registers that the
    // caller needs.
#pragma unroll 1
    for (int i = threadIdx.x; i < Rows * runs; i += threads) {
      const int r = i / runs;
      const int c = i % runs * run;
      if (first + r < from.rows && c < from.cols) {
        copy_async(&values[r][c], source + r * from.stride + c);
      } else {
        *reinterpret_cast<uint4*>(&values[r][c]) = {};
      }
    }
  }

  /// Writes a warp's result as rows `first + warp_row()` on. It passes through the warp's own rows of this tile, so
  /// that global memory gets whole runs.
  __device__ void store(const Fragment<Dim>& result, const HeadRows<T>& to, int first) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Dim / 4; ++i) {
      T* pair = &values[fragment_row(i % 2)][i / 2 * 8 + 2 * (lane() % 4)];
      const float* from = &result.values[i / 2][i % 2 * 2];
      if constexpr (std::is_same_v<T, Bf16>) {
        *reinterpret_cast<uint32_t*>(pair) = to_bf16_pair(from[0], from[1]);
      } else {
        *reinterpret_cast<float2*>(pair) = {from[0], from[1]};
      }
    }
    __syncwarp();
    T* target = to.data + first * to.stride;
    if (!to.aligned) {
      for (int i = lane(); i < warp_rows * Dim; i += warp_size) {
        const int r = warp_row() + i / Dim;
        if (first + r < to.rows && i % Dim < to.cols) target[r * to.stride + i % Dim] = values[r][i % Dim];
      }
      return;
    }
#pragma unroll 4
    for (int i = lane(); i < warp_rows * runs; i += warp_size) {
      const int r = warp_row() + i / runs;
      const int c = i % runs * run;
      if (first + r < to.rows && c < to.cols) {
        *reinterpret_cast<uint4*>(target + r * to.stride + c) = *reinterpret_cast<const uint4*>(&values[r][c]);
      }
    }
  }
};

/// (This warp's rows of a) · (Count rows of b, from `first` on)ᵀ
template <int Count, int Rows, int Dim>
__device__ inline Fragment<Count> multiply_transposed(const Tile<Bf16, Rows, Dim>& a, const Tile<Bf16, Rows, Dim>& b,
                                                      int first) {
  Fragment<Count> c;
#pragma unroll
  for (int k = 0; k < Dim; k += 16) {
    uint32_t left[4];
    load_matrices<false>(left, &a.values[warp_row() + lane() % 16][k + lane() / 16 * 8]);
#pragma unroll
    for (int n = 0; n < Count; n += 16) {
      uint32_t right[4];
      load_matrices<false>(right, &b.values[first + n + lane() % 8 + lane() / 16 * 8][k + lane() / 8 % 2 * 8]);
      multiply_matrices(c.values[n / 8], left, right[0], right[1]);
      multiply_matrices(c.values[n / 8 + 1], left, right[2], right[3]);
    }
  }
  return c;
}

template <int Count, int Rows, int Dim>
__device__ inline Fragment<Count> multiply_transposed(const Tile<float, Rows, Dim>& a, const Tile<float, Rows, Dim>& b,
                                                      int first) {
  Fragment<Count> c;
#pragma unroll 1
  for (int k = 0; k < Dim; k += 4) {
    c.for_each([&](float& sum, int half, int column) {
      const float4 x = *reinterpret_cast<const float4*>(&a.values[fragment_row(half)][k]);
      const float4 y = *reinterpret_cast<const float4*>(&b.values[first + column][k]);
      sum = sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
    });
  }
  return c;
}

/// c += a · (Count rows of b, from `first` on)
template <int Count, int Rows, int Dim>
__device__ inline void multiply_add(Fragment<Dim>& c, const Fragment<Count>& a, const Tile<Bf16, Rows, Dim>& b,
                                    int first) {
#pragma unroll
  for (int k = 0; k < Count; k += 16) {
    uint32_t left[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = &a.values[k / 8 + i / 2][i % 2 * 2];
      left[i] = to_bf16_pair(pair[0], pair[1]);
    }
#pragma unroll
    for (int n = 0; n < Dim; n += 16) {
      uint32_t right[4];
      load_matrices<true>(right, &b.values[first + k + lane() % 16][n + lane() / 16 * 8]);
      multiply_matrices(c.values[n / 8], left, right[0], right[1]);
      multiply_matrices(c.values[n / 8 + 1], left, right[2], right[3]);
    }
  }
}

template <int Count, int Rows, int Dim>
__device__ inline void multiply_add(Fragment<Dim>& c, const Fragment<Count>& a, const Tile<float, Rows, Dim>& b,
                                    int first) {
  // The four lanes that share a row of `a` take turns to hand out their elements.
#pragma unroll 1
  for (int turn = 0; turn < 4; ++turn) {
    const int owner = lane() / 4 * 4 + turn;
#pragma unroll
    for (int i = 0; i < Count / 4; ++i) {
      const float left[2] = {__shfl_sync(all_lanes, a.values[i / 2][i % 2], owner),
                             __shfl_sync(all_lanes, a.values[i / 2][i % 2 + 2], owner)};
      const float* right = b.values[first + i / 2 * 8 + 2 * turn + i % 2];
      c.for_each([&](float& sum, int half, int column) { sum += left[half] * right[column]; });
    }
  }
}

}  // namespace flowtrain::gpu::cuda
