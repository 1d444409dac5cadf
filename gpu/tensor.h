#pragma once

// Defines the types in which ops and kernels refer to device memory: element types, matrix views, packed sequences and
// gradients.

#include <cstddef>
#include <cstdint>

namespace flowtrain::gpu {

/// `i8` is only for frozen weights, and `f16` only for files.
enum class DType : std::uint8_t { f32, bf16, f64, i32, i8, f16 };

constexpr int64_t size_of(DType type) {
  switch (type) {
    case DType::i8: return 1;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::f64: return 8;
    default: return 4;
  }
}

/// Every allocation and every parameter starts on a multiple of this many bytes.
constexpr int64_t alignment = 256;

/// Rows of zeros follow each parameter matrix, up to a multiple of this many. A GPU's fast products need such sizes,
/// which a vocabulary seldom has.
constexpr int64_t padded_rows = 64;

constexpr int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The size of the fewest even pieces that are no larger than `most`, so that the last is no sliver.
constexpr int64_t even_piece(int64_t size, int64_t most) {
  const int64_t pieces = (size + most - 1) / most;
  return (size + pieces - 1) / pieces;
}

/// A view of a row-major matrix in a device's memory. It owns nothing, and only a back end reads through it.
struct Tensor {
  void* data = nullptr;
  DType type = DType::f32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  ///< Elements from one row's start to the next.

  /// False for a tensor that was left out.
  explicit operator bool() const { return data != nullptr; }
  int64_t bytes() const { return rows * stride * size_of(type); }

  Tensor row_range(int64_t first, int64_t count) const { return {at(first * stride), type, count, cols, stride}; }
  Tensor col_range(int64_t first, int64_t count) const { return {at(first), type, rows, count, stride}; }
  /// A dense matrix that starts `offset` elements into this tensor.
  Tensor slice(int64_t offset, int64_t new_rows, int64_t new_cols) const {
    return {at(offset), type, new_rows, new_cols, new_cols};
  }

 private:
  void* at(int64_t element) const { return static_cast<std::byte*>(data) + element * size_of(type); }
};

/// How the rows of a packed tensor divide into sequences.
struct Sequences {
  Tensor offsets;       ///< i32 [1, count + 1]: sequence s is rows offsets[s] up to offsets[s + 1].
  int64_t longest = 0;  ///< Rows in the longest sequence.

  int64_t count() const { return offsets.cols - 1; }
};

/// Where a kernel puts a gradient. The first write to a gradient assigns and later ones add, so none needs clearing.
struct Gradient {
  Tensor tensor;
  bool add = false;
};

}  // namespace flowtrain::gpu
