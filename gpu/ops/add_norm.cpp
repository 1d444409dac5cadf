#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

Normed add_norm(Tape& tape, const Sum& sum, Parameter& gain, Parameter* bias, float epsilon) {
  const Tensor& x = sum.x->data;
  const Tensor base = sum.base != nullptr ? sum.base->data : Tensor{};
  if (base) expect_shape("add_norm: the base", base, x.rows, x.cols);
  expect_shape("add_norm: the gain", gain.weight, 1, x.cols);
  if (bias != nullptr) expect_shape("add_norm: the bias", bias->weight, 1, x.cols);

  const Normed out{tape.result(sum.x, x.cols), tape.result(sum.x, x.cols)};
  const AddNormArgs args{.x = x,
                         .base = base,
                         .dropout = tape.dropout(sum.dropout, sum.x),
                         .gain = gain.weight,
                         .bias = bias != nullptr ? bias->weight : Tensor{},
                         .epsilon = epsilon,
                         .sum = out.sum->data,
                         .normed = out.normed->data,
                         .statistics = tape.arena().take(DType::f32, 1, 2 * x.rows)};
  tape.backend().add_norm(args);

  const auto backward = [=, &tape, &gain] {
    // In this order, x's gradient is assigned before the base's is added, should they be one value.
    tape.backend().add_norm_backward({.forward = args,
                                      .d_normed = out.normed->gradient,
                                      .d_sum = out.sum->gradient,
                                      .d_x = tape.gradient_for(sum.x),
                                      .d_base = base ? tape.gradient_for(sum.base) : Gradient{},
                                      .d_gain = Tape::gradient_for(gain),
                                      .d_bias = bias != nullptr ? Tape::gradient_for(*bias) : Gradient{}});
  };
  tape.record("add_norm", {{&gain, bias}, {out.sum, out.normed}, backward});
  return out;
}

}  // namespace flowtrain::gpu
