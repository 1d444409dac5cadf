// Matrix products in int8, summed in 32 bits. Each row of either operand is rounded to multiples of its own scale,
// which is 1/127 of its largest magnitude. No sum saturates, so every instruction set gives the same sums.
//
// A panel of the packed operand holds its columns' scales, then their sums, and then for each four of the depth the
// four bytes of each column.

#include <cmath>
#include <cstdlib>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/int8_product.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

using Ints = hn::RebindToSigned<Floats>;
using IntVector = hn::Vec<Ints>;

constexpr int panel_vectors = many_registers ? 4 : 2;
constexpr int64_t panel_cols = panel_vectors * width;
constexpr int64_t block_bytes = 256 << 10;

// Each way to multiply has `add`, which adds to each lane of `sums` the products of its four bytes of `a` and `b`.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
/// VNNI's left operand is unsigned, so its values are stored 128 higher, and the sums begin lower by what that adds.
struct Vnni {
  static constexpr int rows = 6;
  static constexpr int shift = 128;

  static HWY_INLINE void add(IntVector& sums, IntVector a, IntVector b) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#endif
  }

  static bool is_available() {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (std::getenv("FLOWTRAIN_NO_VNNI") != nullptr ||
        __get_cpuid_count(7, width == 8 ? 1 : 0, &eax, &ebx, &ecx, &edx) == 0)
      return false;
    return (width == 8 ? eax & bit_AVXVNNI : ecx & bit_AVX512VNNI) != 0;
  }
};

/// Without VNNI, pairs of products are summed in 16 bits. With `b`'s signs moved to `a`, neither factor passes 127, so
/// a pair always fits.
struct Plain {
  static constexpr int rows = many_registers ? 5 : 4;
  static constexpr int shift = 0;

  static HWY_INLINE void add(IntVector& sums, IntVector a, IntVector b) {
#if HWY_TARGET == HWY_AVX2
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(b.raw), _mm256_sign_epi8(a.raw, b.raw));
    sums += IntVector{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))};
#else
    const __m512i signed_a = _mm512_mask_sub_epi8(a.raw, _mm512_movepi8_mask(b.raw), _mm512_setzero_si512(), a.raw);
    sums += IntVector{_mm512_madd_epi16(_mm512_maddubs_epi16(_mm512_abs_epi8(b.raw), signed_a), _mm512_set1_epi16(1))};
#endif
  }
};
#else
struct Plain {
  static constexpr int rows = 4;
  static constexpr int shift = 0;

  template <int Bits>
  static HWY_INLINE IntVector byte_of(IntVector x) {
    return hn::ShiftRight<24>(hn::ShiftLeft<Bits>(x));
  }
  static HWY_INLINE void add(IntVector& sums, IntVector a, IntVector b) {
    sums += byte_of<0>(a) * byte_of<0>(b) + byte_of<8>(a) * byte_of<8>(b) + byte_of<16>(a) * byte_of<16>(b) +
            byte_of<24>(a) * byte_of<24>(b);
  }
};

struct Vnni : Plain {
  static bool is_available() { return false; }
};
#endif

/// Rounds a row to bytes that are `shift` higher, with zeros up to a whole vector, and returns its scale. A row that is
/// not finite gets a scale that is not.
template <int Shift>
HWY_INLINE float quantize(const float* values, int64_t size, int8_t* bytes) {
  Vector highest = zeros();
  Vector faults = zeros();
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    highest = hn::Max(highest, hn::Abs(lanes.load(values)));
    faults = hn::MulAdd(lanes.load(values), zeros(), faults);
  });
  const float largest = max_of(highest) + sum_of(faults);
  const Vector inverse = splat(largest > 1e-30F ? 127 / largest : 0);
  const hn::Rebind<int8_t, Floats> narrow;
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    const auto rounded = hn::DemoteTo(narrow, hn::NearestInt(lanes.load(values) * inverse));
    hn::StoreU(rounded ^ hn::Set(narrow, static_cast<int8_t>(-Shift)), narrow, bytes + lanes.column);
  });
  return largest / 127;
}

/// Some rows of the left operand, once they are rounded.
struct Strip {
  const int8_t* bytes;
  int64_t stride;
  const float* scales;
};

template <class Way, int Rows>
HWY_NOINLINE void multiply_strip(const Strip& a, const int8_t* panel, int64_t depth, const Tensor& out,
                                 const float* bias, bool add) {
  const auto* scales = reinterpret_cast<const float*>(panel);
  const auto* right = reinterpret_cast<const int32_t*>(panel) + 2 * panel_cols;
  IntVector sums[Rows][panel_vectors];
#pragma GCC unroll 4
  for (int v = 0; v < panel_vectors; ++v) {
    const IntVector start = hn::LoadU(Ints(), right - panel_cols + v * width) * hn::Set(Ints(), -Way::shift);
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) sums[r][v] = start;
  }
  const int64_t stride = a.stride;
  for (const int8_t *left = a.bytes, *end = left + depth; left < end; left += 4, right += panel_cols) {
    IntVector b[panel_vectors];
#pragma GCC unroll 4
    for (int v = 0; v < panel_vectors; ++v) b[v] = hn::LoadU(Ints(), right + v * width);
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      int32_t four = 0;
      std::memcpy(&four, left + r * stride, sizeof(four));
      const IntVector x = hn::Set(Ints(), four);
#pragma GCC unroll 4
      for (int v = 0; v < panel_vectors; ++v) Way::add(sums[r][v], x, b[v]);
    }
  }
  const Tensor to = out;  // A copy, which the stores below cannot alias.
  const auto finish = [&](auto lanes, int v) FLOWTRAIN_VECTORS {
    const Vector scale = hn::LoadU(Floats(), scales + v * width);
    const Vector offset = bias != nullptr ? lanes.load(bias) : zeros();
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r)
      store_or_add(lanes, hn::MulAdd(hn::ConvertTo(Floats(), sums[r][v]), scale * splat(a.scales[r]), offset),
                   row(to, r), add);
  };
#pragma GCC unroll 4
  for (int v = 0; v < panel_vectors; ++v) {
    if (to.cols >= (v + 1) * width) {
      finish(Whole{v * width}, v);
    } else if (to.cols > v * width) {
      finish(Tail{v * width, to.cols - v * width}, v);
    }
  }
}

template <class Way, int Rows = Way::rows>
HWY_INLINE void multiply_any(const Strip& a, const int8_t* panel, int64_t depth, const Tensor& out, const float* bias,
                             bool add) {
  if constexpr (Rows > 1) {
    if (out.rows < Rows) return multiply_any<Way, Rows - 1>(a, panel, depth, out, bias, add);
  }
  multiply_strip<Way, Rows>(a, panel, depth, out, bias, add);
}

template <class Way>
void multiply_as(Threads& threads, int part, MatmulArgs tile) {
  const Tensor out = tile.preactivation ? tile.preactivation : tile.out.tensor;
  const int64_t depth = tile.depth();
  const int64_t stride = (round_up(depth, 64) / 64 | 1) * 64;
  float* scales = threads.scratch(part, round_up(out.rows, 16) + out.rows * stride / 4);
  auto* bytes = reinterpret_cast<int8_t*>(scales + round_up(out.rows, 16));
  for (int64_t r = 0; r < out.rows; ++r) scales[r] = quantize<Way::shift>(row(tile.a, r), depth, bytes + r * stride);

  const float* bias = optional_row(std::exchange(tile.bias, {}), 0);
  const int64_t column_bytes = packed_depth(depth, DType::i8);
  const int64_t block_cols = std::max<int64_t>(1, block_bytes / column_bytes / packed_columns) * packed_columns;
  for (int64_t block = 0; block < out.cols; block += block_cols) {
    const int64_t end = std::min(out.cols, block + block_cols);
    for (int64_t first = 0; first < out.rows; first += Way::rows) {
      const int64_t rows = std::min<int64_t>(Way::rows, out.rows - first);
      for (int64_t col = block; col < end; col += panel_cols) {
        multiply_any<Way>({bytes + first * stride, stride, scales + first},
                          row<int8_t>(tile.packed_b) + col * column_bytes, depth,
                          out.row_range(first, rows).col_range(col, std::min(panel_cols, end - col)),
                          bias != nullptr ? bias + col : nullptr, tile.out.add);
      }
      if (tile.activation != Activation::none) cpu::finish_tile(tile.rows(first, rows).columns(block, end - block));
    }
  }
}

}  // namespace

void pack_in_int8(Threads& threads, int part, const MatmulArgs& tile) {
  const int64_t depth = tile.b.cols;
  const int64_t column_bytes = packed_depth(depth, DType::i8);
  float* wide = threads.scratch(part, 2 * round_up(depth, 64));
  auto* bytes = reinterpret_cast<int8_t*>(wide + round_up(depth, 64));
  std::memset(tile.packed_b.data, 0, round_up(tile.b.rows, panel_cols) * column_bytes);
  for (int64_t col = 0; col < tile.b.rows; ++col) {
    const Tensor scales = tile.b_scales ? tile.b_scales.row_range(col, 1) : Tensor{};
    cpu::rescale_rows({.from = tile.b.row_range(col, 1), .scales = scales, .to = {wide, DType::f32, 1, depth, depth}},
                      0, 1);
    const float scale = quantize<0>(wide, depth, bytes);
    int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t k = 0; k < depth; ++k) sum += bytes[k];
    std::fill(bytes + depth, bytes + round_up(depth, 4), 0);
    int8_t* to = row<int8_t>(tile.packed_b) + (col - col % panel_cols) * column_bytes + col % panel_cols * 4;
    std::memcpy(to, &scale, 4);
    std::memcpy(to + 4 * panel_cols, &sum, 4);
    for (int64_t k = 0; k < depth; k += 4) std::memcpy(to + (8 + k) * panel_cols, bytes + k, 4);
  }
}

void multiply_tile_in_int8(Threads& threads, int part, const MatmulArgs& tile) {
  static const bool has_vnni = Vnni::is_available();
  has_vnni ? multiply_as<Vnni>(threads, part, tile) : multiply_as<Plain>(threads, part, tile);
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(pack_in_int8);
void pack_in_int8(Threads& threads, int part, const MatmulArgs& tile) {
  HWY_DYNAMIC_DISPATCH(pack_in_int8)(threads, part, tile);
}

HWY_EXPORT(multiply_tile_in_int8);
void multiply_tile_in_int8(Threads& threads, int part, const MatmulArgs& tile) {
  HWY_DYNAMIC_DISPATCH(multiply_tile_in_int8)(threads, part, tile);
}

}  // namespace flowtrain::gpu::cpu
#endif
