#include <algorithm>

#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

void linear_xent(Step& step, Value x, Parameter& weight, const Loss& loss) {
  const int64_t rows = x->data.rows;
  expect_shape("linear_xent: the input", x->data, rows, weight.cols);
  expect_shape("linear_xent: the targets", loss.targets, 1, rows);

  Backend& backend = step.backend();
  // Even chunks, so that the last one is no sliver.
  const int64_t most = backend.logit_rows(weight.rows);
  const int64_t chunks = (rows + most - 1) / most;
  const int64_t chunk_rows = (rows + chunks - 1) / chunks;
  const Tensor chunk = step.arena().take(backend.compute_type(), std::min(rows, most), weight.rows);
  const Gradient d_x = step.training() ? step.gradient_for(x) : Gradient{};

  for (int64_t first = 0; first < rows; first += chunk_rows) {
    const int64_t count = std::min(chunk_rows, rows - first);
    const Tensor input = x->data.row_range(first, count);
    const Tensor logits = chunk.row_range(0, count);
    backend.matmul({.a = input, .b = weight.weight, .transpose_b = true, .out = {logits}});
    backend.xent({.logits = logits,
                  .targets = loss.targets.col_range(first, count),
                  .smoothing = loss.smoothing,
                  .gradient_scale = step.training() ? loss.scale : 0,
                  .totals = loss.totals});
    if (!step.training()) continue;
    backend.matmul({.a = logits, .b = weight.weight, .out = {d_x.tensor.row_range(first, count), d_x.add}});
    backend.matmul({.a = logits, .transpose_a = true, .b = input, .out = Step::gradient_for(weight)});
  }
  step.record({.parameters = {&weight}});
}

}  // namespace flowtrain::gpu
