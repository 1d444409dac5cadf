// Widens frozen weights, and scales rows.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/rescale.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include "gpu/cpu/kernels.h"
#include "gpu/cpu/vectors-inl.h"
#include "gpu/narrow.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {

template <class Stored>
HWY_INLINE void rescale_as(const RescaleArgs& args, int64_t first, int64_t last) {
  const int64_t cols = args.to.cols;
  for (int64_t i = first; i < last; ++i) {
    const int64_t r = args.rows ? row<int32_t>(args.rows)[i] : i;
    const float scale = args.scales ? *row(args.scales, r) * args.factor : args.factor;
    const Stored* from = row<Stored>(args.from, r);
    float* to = row(args.to, i);
    // A product reads short stretches of rows that lie far apart, which the processor does not foresee.
    for (int64_t ahead = 0; ahead < std::min<int64_t>(cols, 512); ahead += 64 / sizeof(Stored))
      __builtin_prefetch(from + 4 * args.from.stride + ahead);
#pragma omp simd
    for (int64_t c = 0; c < cols; ++c) {
      if constexpr (std::is_same_v<Stored, uint16_t>) {
        to[c] = from_bf16(from[c]) * scale;
      } else {
        to[c] = static_cast<float>(from[c]) * scale;
      }
    }
  }
}

void rescale_rows(const RescaleArgs& args, int64_t first, int64_t last) {
  if (args.from.type == DType::i8) return rescale_as<int8_t>(args, first, last);
  if (args.from.type == DType::bf16) return rescale_as<uint16_t>(args, first, last);
  rescale_as<float>(args, first, last);
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(rescale_rows);
void rescale_rows(const RescaleArgs& args, int64_t first, int64_t last) {
  HWY_DYNAMIC_DISPATCH(rescale_rows)(args, first, last);
}

void rescale(Threads& threads, const RescaleArgs& args) {
  threads.for_ranges(args.to.rows, args.to.cols, [&](Range range) { rescale_rows(args, range.first, range.last); });
}

}  // namespace flowtrain::gpu::cpu
#endif
