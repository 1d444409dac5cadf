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

void norm_heads(Tape& tape, Value x, int64_t first_column, int64_t heads, Parameter& gain, float epsilon) {
  Backend& backend = tape.backend();
  Arena& arena = tape.arena();
  const int64_t rows = x->data.rows;
  const int64_t cols = heads * gain.cols;
  // A dense copy of the columns can be read with a row for each token, or with one for each head.
  const auto take = [=, &arena, &backend] { return arena.take(backend.compute_type(), 1, rows * cols); };
  const auto by_token = [=](const Tensor& dense) { return dense.slice(0, rows, cols); };
  const auto by_head = [=, &gain](const Tensor& dense) { return dense.slice(0, rows * heads, gain.cols); };

  const Tensor input = take();
  const Tensor normed = take();
  backend.dropout_add({.x = x->data.col_range(first_column, cols), .out = by_token(input)});
  const AddNormArgs args{.x = by_head(input),
                         .gain = gain.weight,
                         .epsilon = epsilon,
                         .sum = by_head(input),
                         .normed = by_head(normed),
                         .statistics = arena.take(DType::f32, 1, 2 * rows * heads)};
  backend.add_norm(args);
  backend.dropout_add({.x = by_token(normed), .out = x->data.col_range(first_column, cols)});
  arena.recycle(normed);
  if (!tape.training()) arena.recycle(input);

  const auto backward = [=, &arena, &backend, &gain] {
    const Tensor gradient = x->gradient.col_range(first_column, cols);
    const Tensor d_normed = take();
    const Tensor d_input = take();
    backend.dropout_add({.x = gradient, .out = by_token(d_normed)});
    backend.add_norm_backward({.forward = args,
                               .d_normed = by_head(d_normed),
                               .d_x = {by_head(d_input)},
                               .d_gain = Tape::gradient_for(gain)});
    backend.dropout_add({.x = by_token(d_input), .out = gradient});
    for (const Tensor& tensor : {input, d_normed, d_input}) arena.recycle(tensor);
  };
  tape.record("norm_heads", {.parameters = {&gain}, .backward = backward});
}

}  // namespace flowtrain::gpu
