#include <algorithm>

#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

void linear_xent(Tape& tape, Value x, Parameter& weight, const Loss& loss, Parameter* bias) {
  const int64_t rows = x->data.rows;
  expect_shape("linear_xent: the input", x->data, rows, weight.cols);
  expect_shape("linear_xent: the targets", loss.targets, 1, rows);

  Backend& backend = tape.backend();
  // The padding's weights are zeros, so its logits are too, and already hold their own gradient.
  const int64_t columns = backend.logit_columns(weight.rows);
  const Tensor table = weight.weight.row_range(0, columns);
  const Tensor biases = bias != nullptr ? bias->weight.col_range(0, columns) : Tensor{};

  const int64_t most = backend.logit_rows(weight.rows);
  const int64_t chunk_rows = even_piece(rows, most);
  const Tensor chunk = tape.arena().take(backend.compute_type(), std::min(rows, most), columns);
  const Gradient d_x = tape.training() ? tape.gradient_for(x) : Gradient{};

  for (int64_t first = 0; first < rows; first += chunk_rows) {
    const int64_t count = std::min(chunk_rows, rows - first);
    const Tensor input = x->data.row_range(first, count);
    const Tensor logits = chunk.row_range(0, count);
    tape.multiply(
        {.a = input, .b = table, .transpose_b = true, .out = {logits}, .bias = biases, .b_scales = weight.scales},
        weight);
    backend.xent({.logits = logits.col_range(0, weight.rows),
                  .targets = loss.targets.col_range(first, count),
                  .smoothing = loss.smoothing,
                  .gradient_scale = tape.training() ? loss.scale : 0,
                  .totals = loss.totals,
                  .row_losses = loss.row_losses ? loss.row_losses.col_range(first, count) : Tensor{}});
    if (!tape.training()) continue;
    tape.lap("linear_xent", Phase::forward);
    if (bias != nullptr && !bias->frozen) {
      const Gradient d_bias = Tape::gradient_for(*bias);
      backend.bias_activation_backward({.d_out = logits, .d_bias = {d_bias.tensor.col_range(0, columns), d_bias.add}});
    }
    backend.matmul(
        {.a = logits, .b = table, .out = {d_x.tensor.row_range(first, count), d_x.add}, .b_scales = weight.scales});
    if (!weight.frozen) {
      const Gradient d_table = Tape::gradient_for(weight);
      backend.matmul(
          {.a = logits, .transpose_a = true, .b = input, .out = {d_table.tensor.row_range(0, columns), d_table.add}});
    }
    tape.lap("linear_xent", Phase::backward);
  }
  tape.arena().recycle(chunk);
  tape.record("linear_xent", {.parameters = {&weight, bias}});
}

}  // namespace flowtrain::gpu
