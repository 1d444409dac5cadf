// One thread's share of a matrix product whose left operand is not transposed.
//
// The right operand is packed into panels, a few vectors wide, a block of which stays in the second-level cache. A
// strip of the left operand's rows then passes along the block, and its sums stay in registers.

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/product.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"
#include "gpu/device_sizes.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

constexpr int panel_vectors = many_registers ? 4 : 2;
constexpr int64_t panel_cols = panel_vectors * width;
constexpr int64_t most_depth = 512;

static_assert(packed_columns % panel_cols == 0);

/// A strip of the left operand's rows.
struct Strip {
  const float* start;
  int64_t stride;
};

struct Sums {
  float* start;
  int64_t stride;
  int64_t cols;
  bool add;
  const float* bias;  ///< Optional.
};

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_strip(const Strip& a, const float* panel, int64_t depth, const Sums& out) {
  Vector sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = zeros();
      __builtin_prefetch(out.start + r * out.stride + v * width, 1);
    }
  }
  const float* left = a.start;
  const int64_t row_step = a.stride;
#pragma GCC unroll 2
  for (const float* end = panel + depth * panel_cols; panel != end; panel += panel_cols, ++left) {
    Vector right[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      right[v] = hn::LoadU(Floats(), panel + v * width);
      if (v * width % 16 == 0) __builtin_prefetch(panel + v * width + 8 * panel_cols);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Vector x = splat(left[r * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(x, right[v], sums[r][v]);
    }
  }
  const int64_t last = out.cols - (Vectors - 1) * width;
  const bool add = out.add;
  const auto finish = [&](auto lanes, int v) FLOWTRAIN_VECTORS {
    const Vector bias = out.bias != nullptr ? lanes.load(out.bias) : zeros();
    float* const start = out.start;
    const int64_t stride = out.stride;
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) store_or_add(lanes, sums[r][v] + bias, start + r * stride, add);
  };
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    if (v + 1 < Vectors || last == width) {
      finish(Whole{v * width}, v);
    } else {
      finish(Tail{v * width, last}, v);
    }
  }
}

/// Picks the kernel for a strip's rows and a panel's columns.
template <int Rows = strip_rows, int Vectors = panel_vectors>
HWY_INLINE void multiply_any(int64_t rows, const Strip& a, const float* panel, int64_t depth, const Sums& out) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_any<Rows - 1, Vectors>(rows, a, panel, depth, out);
  }
  if constexpr (Vectors > 1) {
    if (out.cols <= (Vectors - 1) * width) return multiply_any<Rows, Vectors - 1>(rows, a, panel, depth, out);
  }
  multiply_strip<Rows, Vectors>(a, panel, depth, out);
}

void pack_transposed_panel(const Tensor& b, float* panel) {
  const int64_t depth = b.cols;
  if (b.rows < panel_cols) std::fill_n(panel, depth * panel_cols, 0.0F);
  const int64_t whole_cols = b.rows / 4 * 4;
  const int64_t whole_depth = depth / 4 * 4;
  // Sixteen columns fill the cache lines that they begin.
  for (int64_t first = 0; first < whole_cols; first += 16) {
    const int64_t last = std::min(first + 16, whole_cols);
    for (int64_t k = 0; k < whole_depth; k += 4) {
      for (int64_t c = first; c < last; c += 4) {
        __builtin_prefetch(row(b, c + 16 + k / 4 % 4) + k);
        transpose_four(row(b, c) + k, b.stride, panel + k * panel_cols + c, panel_cols);
      }
    }
  }
  for (int64_t c = 0; c < b.rows; ++c) {
    for (int64_t k = c < whole_cols ? whole_depth : 0; k < depth; ++k) panel[k * panel_cols + c] = row(b, c)[k];
  }
}

/// Panels that lie `panel_step` floats apart.
struct Block {
  const float* panels;
  int64_t panel_step;
};

/// `tile.a` has the block's depth, and `tile.out` its columns.
void multiply_block(MatmulArgs tile, const Block& block, bool finishes) {
  const Tensor out = tile.preactivation ? tile.preactivation : tile.out.tensor;
  const float* bias = finishes ? optional_row(std::exchange(tile.bias, {}), 0) : nullptr;
  const int64_t depth = tile.depth();
  const int64_t panels = (out.cols + panel_cols - 1) / panel_cols;
  const int64_t fetched = round_up((depth + panels - 1) / panels, 16);
  for (int64_t first = 0; first < out.rows; first += strip_rows) {
    const int64_t rows = std::min<int64_t>(strip_rows, out.rows - first);
    for (int64_t panel = 0; panel < panels; ++panel) {
      // Beside each panel, a part of the next strip comes into the cache.
      for (int64_t k = panel * fetched; k < std::min(depth, (panel + 1) * fetched); k += 16) {
        for (int64_t r = 0; r < strip_rows; ++r) __builtin_prefetch(row(tile.a, first + strip_rows + r) + k, 0, 2);
      }
      const int64_t col = panel * panel_cols;
      multiply_any(rows, {row(tile.a, first), tile.a.stride}, block.panels + panel * block.panel_step, depth,
                   {row(out, first) + col, out.stride, std::min(panel_cols, out.cols - col), tile.out.add,
                    bias != nullptr ? bias + col : nullptr});
    }
    if (finishes && tile.activation != Activation::none) finish_tile(tile.rows(first, rows));
  }
}

}  // namespace

int64_t block_floats() { return width == 16 ? 128 << 10 : 64 << 10; }

void pack_panels(const Tensor& b, bool transposed, float* to) {
  if (transposed) {
    for (int64_t col = 0; col < b.rows; col += panel_cols) {
      pack_transposed_panel(b.row_range(col, std::min(panel_cols, b.rows - col)), to + col * b.cols);
    }
    return;
  }
  for (int64_t k = 0; k < b.rows; ++k) {
    const float* from = row(b, k);
    for_vectors(b.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
      const int64_t within = lanes.column % panel_cols;
      __builtin_prefetch(from + 4 * b.stride + lanes.column);
      hn::StoreU(lanes.load(from), Floats(), to + (lanes.column - within) * b.rows + k * panel_cols + within);
    });
  }
}

void multiply_tile(Threads& threads, int part, const MatmulArgs& tile) {
  const int64_t cols = tile.out.tensor.cols;
  const int64_t depth = tile.depth();
  const int64_t block_depth = round_up(even_piece(depth, most_depth), 4);
  const int64_t block_cols =
      round_up(even_piece(cols, block_floats() / block_depth / panel_cols * panel_cols), panel_cols);
  const bool narrow = tile.b.type != DType::f32;
  float* packed = threads.scratch(part, (narrow ? 3 : 1) * block_floats());

  for (int64_t col = 0; col < cols; col += block_cols) {
    const MatmulArgs columns = tile.columns(col, std::min(block_cols, cols - col));
    for (int64_t k = 0; k < depth; k += block_depth) {
      const int64_t count = std::min(block_depth, depth - k);
      MatmulArgs piece = columns;
      piece.a = tile.a.col_range(k, count);
      piece.out.add |= k > 0;
      Block block{packed, count * panel_cols};
      if (tile.packed_b) {
        block = {row(columns.packed_b) + k * panel_cols, depth * panel_cols};
      } else {
        Tensor b = tile.transpose_b ? columns.b.col_range(k, count) : columns.b.row_range(k, count);
        if (narrow) {
          const bool scales_by_depth = columns.b_scales && !tile.transpose_b;
          const Tensor wide{packed + block_floats(), DType::f32, b.rows, b.cols, CpuSizes::row_stride(b.cols)};
          cpu::rescale_rows({.from = b,
                             .scales = scales_by_depth ? columns.b_scales.row_range(k, count) : columns.b_scales,
                             .to = wide},
                            0, b.rows);
          b = wide;
        }
        pack_panels(b, tile.transpose_b, packed);
      }
      multiply_block(piece, block, k + count == depth);
    }
  }
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(block_floats);
int64_t block_floats() { return HWY_DYNAMIC_DISPATCH(block_floats)(); }

HWY_EXPORT(pack_panels);
void pack_panels(const Tensor& b, bool transposed, float* to) { HWY_DYNAMIC_DISPATCH(pack_panels)(b, transposed, to); }

HWY_EXPORT(multiply_tile);
void multiply_tile(Threads& threads, int part, const MatmulArgs& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_tile)(threads, part, tile);
}

}  // namespace flowtrain::gpu::cpu
#endif
