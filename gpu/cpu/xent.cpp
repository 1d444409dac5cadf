// Softmax cross-entropy, with the gradient in place of the logits.

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/xent.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

LossTotals score_row(const XentArgs& args, int64_t r) {
  const int64_t size = args.logits.cols;
  const int32_t target = row<int32_t>(args.targets)[r];
  float* logits = row(args.logits, r);

  const Vector lowest = splat(-INFINITY);
  Vector highest = lowest;
  Vector total = zeros();
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector x = lanes.load(logits);
    highest = hn::Max(highest, lanes.within(x, lowest));
    total += x;
  });
  const float top = max_of(highest);
  const double mean = sum_of(total) / size;
  const float chosen = logits[target];
  const bool correct = chosen == top && std::find(logits, logits + target, top) == logits + target;

  total = zeros();
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector weight = lanes.within(exp(lanes.load(logits) - splat(top)), zeros());
    lanes.store(weight, logits);
    total += weight;
  });
  const float partition = sum_of(total);

  if (args.gradient_scale != 0) {
    const Vector scale = splat(args.gradient_scale / partition);
    const Vector smoothed = splat(args.gradient_scale * args.smoothing / size);
    for_vectors(size, [&](auto lanes)
                          FLOWTRAIN_VECTORS { lanes.store(hn::MulSub(lanes.load(logits), scale, smoothed), logits); });
    logits[target] -= args.gradient_scale * (1 - args.smoothing);
  }

  // Highway's exp turns a NaN into 0, so the mean is what shows one.
  const double log_partition = std::isfinite(mean) ? top + std::log(static_cast<double>(partition)) : NAN;
  const double nll = log_partition - chosen;
  return {.loss = (1 - args.smoothing) * nll + args.smoothing * (log_partition - mean),
          .nll = nll,
          .correct = correct ? 1.0 : 0.0};
}

}  // namespace

void xent(Threads& threads, const XentArgs& args) {
  std::vector<LossTotals> sums(threads.count());
  threads.for_ranges(args.logits.rows, 2 * args.logits.cols, [&](Range range) HWY_ATTR {
    LossTotals sum;
    for (int64_t r = range.first; r < range.last; ++r) sum += score_row(args, r);
    sums[range.part] = sum;
  });
  for (const LossTotals& sum : sums) *row<LossTotals>(args.totals) += sum;
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(xent);
void xent(Threads& threads, const XentArgs& args) { HWY_DYNAMIC_DISPATCH(xent)(threads, args); }

}  // namespace flowtrain::gpu::cpu
#endif
