// Residual addition and layer or RMS norm, in one pass over memory.

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

void add_norm_row(const AddNormArgs& args, int64_t r) {
  const int64_t dim = args.x.cols;
  const RowDropout dropout(args.dropout, r);
  const float* x = row(args.x, r);
  const float* base = optional_row(args.base, r);
  const float* gain = row(args.gain);
  const float* bias = optional_row(args.bias, 0);
  float* sum = row(args.sum, r);
  float* normed = row(args.normed, r);

  Vector total = zeros();
  for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
    Vector value = dropout.apply(lanes.load(x), lanes.column);
    if (base != nullptr) value += lanes.load(base);
    lanes.store(value, sum);
    total += value;
  });
  const float mean = bias != nullptr ? sum_of(total) / dim : 0;

  Vector squares = zeros();
  for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector centred = lanes.within(lanes.load(sum) - splat(mean), zeros());
    squares = hn::MulAdd(centred, centred, squares);
  });
  const float inverse = 1 / std::sqrt(sum_of(squares) / dim + args.epsilon);

  for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector unit = (lanes.load(sum) - splat(mean)) * splat(inverse);
    lanes.store(hn::MulAdd(unit, lanes.load(gain), bias != nullptr ? lanes.load(bias) : zeros()), normed);
  });
  row(args.statistics)[2 * r] = mean;
  row(args.statistics)[2 * r + 1] = inverse;
}

void add_norm_backward_row(const AddNormBackwardArgs& args, int64_t r, float* d_gain, float* d_bias) {
  const AddNormArgs& forward = args.forward;
  const int64_t dim = forward.sum.cols;
  const Vector mean = splat(row(forward.statistics)[2 * r]);
  const Vector inverse = splat(row(forward.statistics)[2 * r + 1]);
  const float* sum = row(forward.sum, r);
  const float* gain = row(forward.gain);
  const float* d_normed = row(args.d_normed, r);

  Vector total = zeros();
  Vector along_unit = zeros();
  for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector unit = (lanes.load(sum) - mean) * inverse;
    const Vector d = lanes.load(d_normed);
    const Vector d_unit = d * lanes.load(gain);
    total += d_unit;
    along_unit = hn::MulAdd(d_unit, unit, along_unit);
    store_or_add(lanes, d * unit, d_gain, true);
    store_or_add(lanes, d, d_bias, true);
  });
  const Vector shift = splat(forward.bias ? sum_of(total) / dim : 0);
  const Vector stretch = splat(sum_of(along_unit) / dim);

  const RowDropout dropout(forward.dropout, r);
  const float* d_sum = optional_row(args.d_sum, r);
  float* d_x = row(args.d_x.tensor, r);
  float* d_base = optional_row(args.d_base.tensor, r);
  const bool add_x = args.d_x.add;
  const bool add_base = args.d_base.add;
  for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector unit = (lanes.load(sum) - mean) * inverse;
    Vector d = (lanes.load(d_normed) * lanes.load(gain) - shift - unit * stretch) * inverse;
    if (d_sum != nullptr) d += lanes.load(d_sum);
    store_or_add(lanes, dropout.apply(d, lanes.column), d_x, add_x);
    if (d_base != nullptr) store_or_add(lanes, d, d_base, add_base);
  });
}

}  // namespace

void add_norm(Threads& threads, const AddNormArgs& args) {
  threads.for_ranges(args.x.rows, args.x.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) add_norm_row(args, r);
  });
}

void add_norm_backward(Threads& threads, const AddNormBackwardArgs& args) {
  const int64_t dim = args.d_normed.cols;
  const int parts = threads.for_ranges(args.d_normed.rows, dim, [&](Range range) HWY_ATTR {
    float* sums = threads.scratch(range.part, 2 * dim);
    std::fill_n(sums, 2 * dim, 0.0F);
    for (int64_t r = range.first; r < range.last; ++r) add_norm_backward_row(args, r, sums, sums + dim);
  });
  sum_parts(threads, parts, 0, args.d_gain);
  if (args.forward.bias) sum_parts(threads, parts, dim, args.d_bias);
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(add_norm);
void add_norm(Threads& threads, const AddNormArgs& args) { HWY_DYNAMIC_DISPATCH(add_norm)(threads, args); }

HWY_EXPORT(add_norm_backward);
void add_norm_backward(Threads& threads, const AddNormBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(add_norm_backward)(threads, args);
}

}  // namespace flowtrain::gpu::cpu
#endif
