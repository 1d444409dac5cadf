// What the Highway kernels share. Highway includes this once for each instruction set, so the guard toggles.

#if defined(FLOWTRAIN_GPU_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLOWTRAIN_GPU_CPU_VECTORS_INL_H
#undef FLOWTRAIN_GPU_CPU_VECTORS_INL_H
#else
#define FLOWTRAIN_GPU_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "gpu/cpu/kernels.h"

/// Marks a lambda that uses vectors.
#define FLOWTRAIN_VECTORS HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t width = hn::MaxLanes(Floats());
/// Whether there are 32 vector registers, and not 16.
constexpr bool many_registers = width == 16 || HWY_ARCH_ARM_A64;

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }
/// e^x for x up to 88, within 3 units in the last place, and 0 below -87.7. It is computed as 2^n * e^r, with a
/// polynomial for e^r.
HWY_INLINE Vector exp(Vector x) {
  x = hn::Max(x, splat(-88));
  // Adding this rounds to a whole number, and leaves the exponent of 2^n in the lowest bits.
  const Vector shift = splat(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), shift);
  const Vector n = shifted - shift;
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  Vector sum = splat(0.00829031482F);
  sum = hn::MulAdd(sum, r, splat(0.0418979307F));
  sum = hn::MulAdd(sum, r, splat(0.166676362F));
  sum = hn::MulAdd(sum, r, splat(0.499991495F));
  sum = hn::MulAdd(sum, r, splat(0.999999707F));
  sum = hn::MulAdd(sum, r, splat(1));

  return sum * hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
}
HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp(hn::Min(hn::Neg(x), splat(80)))); }
HWY_INLINE Vector tanh(Vector x) { return hn::MulSub(sigmoid(x + x), splat(2), splat(1)); }
HWY_INLINE float sum_of(Vector x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }
HWY_INLINE float max_of(Vector x) { return hn::GetLane(hn::MaxOfLanes(Floats(), x)); }

/// One whole vector of a row, starting at `column`.
struct Whole {
  int64_t column;

  HWY_INLINE Vector load(const float* row) const { return hn::LoadU(Floats(), row + column); }
  HWY_INLINE void store(Vector value, float* row) const { hn::StoreU(value, Floats(), row + column); }
  /// `value`, with `rest` in the lanes past the row's end.
  static HWY_INLINE Vector within(Vector value, Vector /*rest*/) { return value; }
};

/// A row's last `count` elements, fewer than a vector. The other lanes load as 0, and their memory is not touched.
struct Tail {
  int64_t column;
  int64_t count;

  HWY_INLINE Vector load(const float* row) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return Vector{_mm512_maskz_loadu_ps(hn::FirstN(Floats(), count).raw, row + column)};
#elif HWY_TARGET == HWY_AVX2
    return Vector{_mm256_maskload_ps(row + column, _mm256_castps_si256(hn::FirstN(Floats(), count).raw))};
#else
    std::array<float, width> lanes{};
    std::copy_n(row + column, count, lanes.data());
    return hn::LoadU(Floats(), lanes.data());
#endif
  }
  HWY_INLINE void store(Vector value, float* row) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    _mm512_mask_storeu_ps(row + column, hn::FirstN(Floats(), count).raw, value.raw);
#else
    std::array<float, width> lanes;
    hn::StoreU(value, Floats(), lanes.data());
    std::copy_n(lanes.data(), count, row + column);
#endif
  }
  HWY_INLINE Vector within(Vector value, Vector rest) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), value, rest);
  }
};

/// Calls `body` with each Whole of a row of `size` elements, and then with its Tail if it has one.
template <class Body>
HWY_INLINE void for_vectors(int64_t size, const Body& body) {
  int64_t column = 0;
  for (; column + width <= size; column += width) body(Whole{column});
  if (column < size) body(Tail{column, size - column});
}

/// Loads the lanes of a row of f32, or of weights that are stored as bf16 or i8.
template <class Lanes, class Stored>
HWY_INLINE Vector load_stored(Lanes lanes, const Stored* row) {
  if constexpr (std::is_same_v<Stored, float>) {
    return lanes.load(row);
  } else if constexpr (std::is_same_v<Lanes, Tail>) {
    std::array<Stored, width> padded{};
    std::copy_n(row + lanes.column, lanes.count, padded.data());
    return load_stored(Whole{0}, padded.data());
  } else {
    const auto whole =
        hn::PromoteTo(hn::RebindToSigned<Floats>(), hn::LoadU(hn::Rebind<Stored, Floats>(), row + lanes.column));
    if constexpr (std::is_same_v<Stored, int8_t>) return hn::ConvertTo(Floats(), whole);
    return hn::BitCast(Floats(), hn::ShiftLeft<16>(whole));
  }
}

/// Calls `use` with a null pointer to the type in which a matrix of weights is stored.
template <class Use>
HWY_INLINE void with_stored_type(const Tensor& weights, const Use& use) {
  if (weights.type == DType::i8) return use(static_cast<const int8_t*>(nullptr));
  weights.type == DType::bf16 ? use(static_cast<const uint16_t*>(nullptr)) : use(static_cast<const float*>(nullptr));
}

template <class Lanes>
HWY_INLINE void store_or_add(Lanes lanes, Vector value, float* row, bool add) {
  lanes.store(add ? value + lanes.load(row) : value, row);
}

/// to[k * to_stride + c] = from[c * stride + k], for four of each.
HWY_INLINE void transpose_four(const float* from, int64_t stride, float* to, int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i / 4 * to_stride + i % 4] = from[i % 4 * stride + i / 4];
#else
  const hn::Full128<float> four;
  const auto a = hn::LoadU(four, from);
  const auto b = hn::LoadU(four, from + stride);
  const auto c = hn::LoadU(four, from + 2 * stride);
  const auto d = hn::LoadU(four, from + 3 * stride);
  const auto low_ac = hn::InterleaveLower(four, a, c);
  const auto low_bd = hn::InterleaveLower(four, b, d);
  const auto high_ac = hn::InterleaveUpper(four, a, c);
  const auto high_bd = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, low_ac, low_bd), four, to);
  hn::StoreU(hn::InterleaveUpper(four, low_ac, low_bd), four, to + to_stride);
  hn::StoreU(hn::InterleaveLower(four, high_ac, high_bd), four, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(four, high_ac, high_bd), four, to + 3 * to_stride);
#endif
}

/// `Dropout::keeps` for one row, a vector at a time.
class RowDropout {
 public:
  RowDropout(const Dropout& dropout, int64_t row, int64_t head = 0)
      : on_(dropout),
        key_(on_ ? dropout.row_key(row, head) : 0),
        threshold_(static_cast<int32_t>(dropout.threshold())),
        scale_(dropout.scale()) {}

  HWY_INLINE Vector apply(Vector x, int64_t column) const {
    if (!on_) return x;
    const hn::RebindToUnsigned<Floats> words;
    const hn::RebindToSigned<Floats> ints;
    const auto first = static_cast<uint32_t>(column) * Dropout::spread + static_cast<uint32_t>(key_);
    auto bits = hn::Iota(words, 0) * hn::Set(words, Dropout::spread) + hn::Set(words, first);
    bits = (bits ^ hn::ShiftRight<16>(bits)) * hn::Set(words, Dropout::first_mix);
    bits = bits ^ hn::ShiftRight<13>(bits) ^ hn::Set(words, static_cast<uint32_t>(key_ >> 32));
    bits = hn::ShiftRight<8>(bits * hn::Set(words, Dropout::second_mix));
    const auto dropped = hn::RebindMask(Floats(), hn::BitCast(ints, bits) < hn::Set(ints, threshold_));
    return hn::IfThenZeroElse(dropped, x * splat(scale_));
  }

 private:
  bool on_;
  uint64_t key_;
  int32_t threshold_;
  float scale_;
};

/// Sums, in order of part, the row that each part left `offset` floats into its scratch.
HWY_INLINE void sum_parts(Threads& threads, int parts, int64_t offset, const Gradient& out) {
  for (int part = 0; part < parts; ++part) {
    const float* partial = threads.scratch(part, offset + out.tensor.cols) + offset;
    for_vectors(out.tensor.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
      store_or_add(lanes, lanes.load(partial), row(out.tensor), out.add || part > 0);
    });
  }
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
