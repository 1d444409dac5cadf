#pragma once

// A thread works on a pack of eight neighbouring columns, in f32. Where a tensor's rows allow it, a pack moves in
// 16-byte accesses; elsewhere the same kernel moves it an element at a time.

#include <initializer_list>

#include "gpu/cuda/kernels/launch.cuh"

#define FOR_PACK(i) _Pragma("unroll") for (int i = 0; i < pack_size; ++i)

namespace flowtrain::gpu::cuda {

constexpr int pack_size = 8;

struct Bf16 {
  uint16_t bits;
};

__device__ inline float to_float(float x) { return x; }
__device__ inline float to_float(Bf16 x) { return __uint_as_float(static_cast<uint32_t>(x.bits) << 16); }
__device__ inline void assign(float& to, float x) { to = x; }
__device__ inline void assign(Bf16& to, float x) { to.bits = static_cast<uint16_t>(to_bf16_pair(x, 0)); }

__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

struct Pack {
  float values[pack_size] = {};

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

/// A pack as memory holds it. Loading several before reading any keeps them all in flight.
template <class T>
struct Stored;

template <>
struct alignas(16) Stored<float> {
  float values[pack_size];

  __device__ float operator[](int i) const { return values[i]; }
  __device__ static Stored of(const Pack& pack) {
    Stored stored;
    FOR_PACK(i) stored.values[i] = pack[i];
    return stored;
  }
};

template <>
struct alignas(16) Stored<Bf16> {
  uint32_t pairs[pack_size / 2];

  __device__ float operator[](int i) const {
    return __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000);
  }
  __device__ static Stored of(const Pack& pack) {
    Stored stored;
#pragma unroll
    for (int i = 0; i < pack_size / 2; ++i) stored.pairs[i] = to_bf16_pair(pack[2 * i], pack[2 * i + 1]);
    return stored;
  }
};

/// How one kernel's tensors lie in memory: their element type, and whether every pack is whole and aligned.
template <class T, bool Whole>
struct Layout {
  using Element = T;
  using Floats = Layout<float, Whole>;
  static constexpr bool whole = Whole;

  __device__ static T* row(const Tensor& tensor, int64_t r) { return static_cast<T*>(tensor.data) + r * tensor.stride; }

  /// Whether element i of a pack that starts inside the row is inside it too.
  __device__ static bool holds(const Tensor& tensor, int64_t column, int i) {
    return Whole || column + i < tensor.cols;
  }

  /// Loads a pack, with zeros past the row's end. An omitted tensor therefore reads as zeros.
  __device__ static Stored<T> load(const Tensor& tensor, int64_t r, int64_t column) {
    if (column >= tensor.cols) return {};
    const T* from = row(tensor, r) + column;
    if constexpr (Whole) {
      return *reinterpret_cast<const Stored<T>*>(from);
    } else {
      Pack pack;
      FOR_PACK(i) pack[i] = holds(tensor, column, i) ? to_float(from[i]) : 0;
      return Stored<T>::of(pack);
    }
  }

  /// Stores a pack, but writes nothing past the row's end.
  __device__ static void store(const Tensor& tensor, int64_t r, int64_t column, const Stored<T>& pack) {
    if (column >= tensor.cols) return;
    T* to = row(tensor, r) + column;
    if constexpr (Whole) {
      *reinterpret_cast<Stored<T>*>(to) = pack;
    } else {
      FOR_PACK(i) if (holds(tensor, column, i)) assign(to[i], pack[i]);
    }
  }
  __device__ static void store(const Tensor& tensor, int64_t r, int64_t column, const Pack& pack) {
    store(tensor, r, column, Stored<T>::of(pack));
  }

  __device__ static void store(const Gradient& gradient, int64_t r, int64_t column, Pack pack) {
    if (gradient.add) {
      const Stored<T> old = load(gradient.tensor, r, column);
      FOR_PACK(i) pack[i] += old[i];
    }
    store(gradient.tensor, r, column, pack);
  }
};

inline bool starts_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 && tensor.stride * size_of(tensor.type) % 16 == 0;
}

inline bool has_whole_packs(std::initializer_list<Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& t) { return starts_aligned(t) && t.cols % pack_size == 0; });
}

/// Calls `use(Layout<...>{})`.
template <class Use>
void with_layout(DType type, bool whole, const Use& use) {
  if (type == DType::bf16) return whole ? use(Layout<Bf16, true>{}) : use(Layout<Bf16, false>{});
  return whole ? use(Layout<float, true>{}) : use(Layout<float, false>{});
}

/// Calls `use(Layout<...>{})` with the layout that suits all of `tensors`. The first tensor gives the element type.
template <class Use>
void with_layout(std::initializer_list<Tensor> tensors, const Use& use) {
  with_layout(tensors.begin()->type, has_whole_packs(tensors), use);
}

/// A thread for each pack of a tensor: threadIdx.x runs along a row, and threadIdx.y down the rows.
inline Shape pack_shape(const Tensor& tensor) {
  constexpr int64_t block = 256;
  const int64_t packs = ceil_div(tensor.cols, pack_size);
  const int64_t pieces = ceil_div(packs, block);
  const int64_t threads = ceil_div(packs, pieces);
  return {.blocks = ceil_div(tensor.rows, block / threads) * pieces, .threads = threads, .threads_y = block / threads};
}

struct Place {
  int64_t row;
  int64_t column;
};

/// This thread's pack under `pack_shape`. Its row may be past the tensor's end.
__device__ inline Place pack_place(const Tensor& tensor) {
  const auto pieces = static_cast<unsigned>(ceil_div(tensor.cols, 256 * pack_size));
  return {static_cast<int64_t>(blockIdx.x / pieces) * blockDim.y + threadIdx.y,
          (static_cast<int64_t>(blockIdx.x % pieces) * blockDim.x + threadIdx.x) * pack_size};
}

/// Applies a dropout mask to a pack, and scales what it keeps.
__device__ inline void drop(const Dropout& dropout, int64_t row, int64_t column, Pack& pack) {
  if (!dropout) return;
  const uint64_t key = dropout.row_key(row);
  const float scale = dropout.scale();
  FOR_PACK(i) pack[i] = dropout.keeps(key, static_cast<uint32_t>(column) + i) ? pack[i] * scale : 0;
}

}  // namespace flowtrain::gpu::cuda
