// Rotary positions, which turn the heads of queries and keys before attention.

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/heads.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

void rotate_row(const RotateArgs& args, int64_t r, float* scratch) {
  const int64_t half = args.frequencies.cols;
  float* cosines = scratch;
  float* sines = scratch + half;
  const auto position = static_cast<float>(row<int32_t>(args.positions)[r]);
  for (int64_t i = 0; i < half; ++i) {
    // Highway's sine is exact only near 0, so whole turns come off first, in f64.
    constexpr double turn = 2 * std::numbers::pi;
    const double angle = position * row(args.frequencies)[i];
    const auto turns = static_cast<int64_t>(angle * (1 / turn));
    sines[i] = static_cast<float>(angle - static_cast<double>(turns) * turn);
  }
  for_vectors(half, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector angle = lanes.load(sines);
    lanes.store(hn::Cos(Floats(), angle), cosines);
    lanes.store(hn::Sin(Floats(), angle) * splat(args.reverse ? -1 : 1), sines);
  });

  for (int64_t column = 0; column < args.x.cols; column += 2 * half) {
    float* first = row(args.x, r) + column;
    float* second = first + half;
    for_vectors(half, [&](auto lanes) FLOWTRAIN_VECTORS {
      const Vector x = lanes.load(first);
      const Vector y = lanes.load(second);
      const Vector cosine = lanes.load(cosines);
      const Vector sine = lanes.load(sines);
      lanes.store(hn::NegMulAdd(y, sine, x * cosine), first);
      lanes.store(hn::MulAdd(x, sine, y * cosine), second);
    });
  }
}

}  // namespace

void rotate(Threads& threads, const RotateArgs& args) {
  threads.for_ranges(args.x.rows, args.x.cols, [&](Range range) HWY_ATTR {
    float* scratch = threads.scratch(range.part, 2 * args.frequencies.cols);
    for (int64_t r = range.first; r < range.last; ++r) rotate_row(args, r, scratch);
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(rotate);
void rotate(Threads& threads, const RotateArgs& args) { HWY_DYNAMIC_DISPATCH(rotate)(threads, args); }

}  // namespace flowtrain::gpu::cpu
#endif
