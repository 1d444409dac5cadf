// The gradient's norm, and the optimizers' updates.

#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/optimizer.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"
#include "gpu/narrow.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

/// Applies UpdateArgs' rule. `direction(lanes, g)` sees each vector once, with `lanes` counted from the tensor's start.
template <class Direction>
HWY_INLINE void update_range(const UpdateArgs& args, Range range, const Direction& direction) {
  const Vector scale = splat(args.scale(*row<UpdateStatus>(args.status)));
  const Vector l2 = splat(args.l2);
  const Vector keep = splat(1 - args.rate * args.decay);
  const Vector rate = splat(args.rate);
  float* master = row(args.master);
  const float* gradient = row(args.gradient);
  for_vectors(range.last - range.first, [&](auto lanes) FLOWTRAIN_VECTORS {
    lanes.column += range.first;
    const Vector weight = lanes.load(master);
    const Vector g = hn::MulAdd(lanes.load(gradient), scale, l2 * weight);
    lanes.store(hn::NegMulAdd(rate, direction(lanes, g), weight * keep), master);
  });
}

}  // namespace

void gradient_norm(Threads& threads, const GradientNormArgs& args) {
  // The sum's order does not depend on the threads, so that devices with more or fewer of them clip alike.
  constexpr int64_t run = 2048;  // Short enough to sum in f32.
  std::vector<float> sums((args.gradient.cols + run - 1) / run);
  threads.for_ranges(std::ssize(sums), run, [&](Range range) HWY_ATTR {
    for (int64_t first = range.first * run; first < range.last * run; first += run) {
      const float* gradient = row(args.gradient) + first;
      Vector squares = zeros();
      for_vectors(std::min(run, args.gradient.cols - first), [&](auto lanes) FLOWTRAIN_VECTORS {
        const Vector g = lanes.load(gradient);
        squares += g * g;
      });
      sums[first / run] = sum_of(squares);
    }
  });

  double total = std::accumulate(sums.begin(), sums.end(), 0.0);
  if (args.squares) total = *row<double>(args.squares) += total;
  if (!args.status) return;
  UpdateStatus& status = *row<UpdateStatus>(args.status);
  status.gradient_norm = std::sqrt(total);
  status.scale = 0;
  if (!std::isfinite(status.gradient_norm)) return;
  status.scale = args.clip > 0 ? std::min(1.0, args.clip / (status.gradient_norm + 1e-6)) : 1;
  status.updates += 1;
}

/// Updates some columns, whose moments in f32 are indexed by the same columns from `means` and `variances`.
void adam_range(const AdamArgs& args, Range range, float* means, float* variances) {
  const UpdateStatus& status = *row<UpdateStatus>(args.update.status);
  const Vector new_mean = splat(static_cast<float>(1 - args.beta1));
  const Vector new_variance = splat(static_cast<float>(1 - args.beta2));
  const Vector unbias_mean = splat(static_cast<float>(1 / (1 - std::pow(args.beta1, status.updates))));
  const Vector unbias_variance = splat(static_cast<float>(1 / (1 - std::pow(args.beta2, status.updates))));
  const Vector epsilon = splat(args.epsilon);

  update_range(args.update, range, [&](auto lanes, Vector g) FLOWTRAIN_VECTORS {
    Vector mean = lanes.load(means);
    Vector variance = lanes.load(variances);
    mean = hn::MulAdd(g - mean, new_mean, mean);
    variance = hn::MulAdd(g * g - variance, new_variance, variance);
    lanes.store(mean, means);
    lanes.store(variance, variances);
    return mean * unbias_mean / (hn::Sqrt(variance * unbias_variance) + epsilon);
  });
}

/// Widens a stretch of the moments at a time, updates that, and rounds it back.
void narrow_adam_range(const AdamArgs& args, Range range) {
  constexpr int64_t stretch = 1024;
  const double updates = row<UpdateStatus>(args.update.status)->updates;
  std::array<float, stretch> means;
  std::array<float, stretch> variances;
  for (int64_t first = range.first; first < range.last; first += stretch) {
    const int64_t count = std::min(stretch, range.last - first);
    AdamArgs part = args;
    part.update.master = args.update.master.col_range(first, count);
    part.update.gradient = args.update.gradient.col_range(first, count);
    uint16_t* mean = row<uint16_t>(args.mean) + first;
    uint16_t* variance = row<uint16_t>(args.variance) + first;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      means[i] = from_bf16(mean[i]);
      variances[i] = from_bf16(variance[i]);
    }
    adam_range(part, {0, 0, count}, means.data(), variances.data());
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t noise = args.noise(updates, first + i);
      mean[i] = static_cast<uint16_t>((std::bit_cast<uint32_t>(means[i]) + (noise & 0xffff)) >> 16);
      variance[i] = static_cast<uint16_t>((std::bit_cast<uint32_t>(variances[i]) + (noise >> 16)) >> 16);
    }
  }
}

void adam(Threads& threads, const AdamArgs& args) {
  if (row<UpdateStatus>(args.update.status)->scale == 0) return;
  threads.for_ranges(args.mean.cols, 4, [&](Range range) HWY_ATTR {
    if (args.mean.type == DType::bf16) return narrow_adam_range(args, range);
    adam_range(args, range, row(args.mean), row(args.variance));
  });
}

void sgd(Threads& threads, const UpdateArgs& args) {
  if (row<UpdateStatus>(args.status)->scale == 0) return;
  threads.for_ranges(args.master.cols, 1, [&](Range range) HWY_ATTR {
    update_range(args, range, [](auto /*lanes*/, Vector g) FLOWTRAIN_VECTORS { return g; });
  });
}

void nesterov(Threads& threads, const NesterovArgs& args) {
  const auto scale = static_cast<float>(row<UpdateStatus>(args.status)->scale);
  if (scale == 0) return;
  threads.for_ranges(args.mean.cols, 1, [&](Range range) HWY_ATTR {
    float* gradient = row(args.gradient) + range.first;
    float* means = row(args.mean) + range.first;
    for_vectors(range.last - range.first, [&](auto lanes) FLOWTRAIN_VECTORS {
      const Vector g = lanes.load(gradient) * splat(scale);
      const Vector old = lanes.load(means);
      const Vector mean = hn::MulAdd(g - old, splat(1 - args.momentum), old);
      lanes.store(mean, means);
      lanes.store(hn::MulAdd(mean - g, splat(args.momentum), g), gradient);
    });
  });
}

void scale_and_shift(Threads& threads, const ScaleAndShiftArgs& args) {
  const float scale = args.scale(row<UpdateStatus>(args.norm));
  threads.for_ranges(args.to.rows, args.to.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) {
      const float* from = row(args.from, r);
      float* to = row(args.to, r);
      const int64_t held = args.held_columns(r);
      for_vectors(held, [&](auto lanes) FLOWTRAIN_VECTORS { lanes.store(lanes.load(from) * splat(scale), to); });
      for (int64_t column = held; column < args.to.cols; ++column) to[column] = row(args.from, column)[r] * scale;
      if (r < args.to.cols) to[r] += args.diagonal;
    }
  });
}

void adagrad(Threads& threads, const AdagradArgs& args) {
  if (row<UpdateStatus>(args.update.status)->scale == 0) return;
  threads.for_ranges(args.sum.cols, 3, [&](Range range) HWY_ATTR {
    const Vector epsilon = splat(args.epsilon);
    float* sums = row(args.sum);
    update_range(args.update, range, [&](auto lanes, Vector g) FLOWTRAIN_VECTORS {
      const Vector sum = hn::MulAdd(g, g, lanes.load(sums));
      lanes.store(sum, sums);
      return g / (hn::Sqrt(sum) + epsilon);
    });
  });
}

void average(Threads& threads, const AverageArgs& args) {
  const UpdateStatus& status = *row<UpdateStatus>(args.status);
  if (status.scale == 0) return;
  threads.for_ranges(args.average.cols, 1, [&](Range range) HWY_ATTR {
    const Vector share = splat(args.share(status.updates));
    const float* master = row(args.master) + range.first;
    float* averages = row(args.average) + range.first;
    for_vectors(range.last - range.first, [&](auto lanes) FLOWTRAIN_VECTORS {
      const Vector old = lanes.load(averages);
      lanes.store(hn::MulAdd(lanes.load(master) - old, share, old), averages);
    });
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(gradient_norm);
void gradient_norm(Threads& threads, const GradientNormArgs& args) {
  HWY_DYNAMIC_DISPATCH(gradient_norm)(threads, args);
}

HWY_EXPORT(adam);
void adam(Threads& threads, const AdamArgs& args) { HWY_DYNAMIC_DISPATCH(adam)(threads, args); }

HWY_EXPORT(sgd);
void sgd(Threads& threads, const UpdateArgs& args) { HWY_DYNAMIC_DISPATCH(sgd)(threads, args); }

HWY_EXPORT(nesterov);
void nesterov(Threads& threads, const NesterovArgs& args) { HWY_DYNAMIC_DISPATCH(nesterov)(threads, args); }

HWY_EXPORT(scale_and_shift);
void scale_and_shift(Threads& threads, const ScaleAndShiftArgs& args) {
  HWY_DYNAMIC_DISPATCH(scale_and_shift)(threads, args);
}

HWY_EXPORT(adagrad);
void adagrad(Threads& threads, const AdagradArgs& args) { HWY_DYNAMIC_DISPATCH(adagrad)(threads, args); }

HWY_EXPORT(average);
void average(Threads& threads, const AverageArgs& args) { HWY_DYNAMIC_DISPATCH(average)(threads, args); }

}  // namespace flowtrain::gpu::cpu
#endif
