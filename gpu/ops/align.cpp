#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

void align(Tape& tape, Value q, Value kv, const AttentionOptions& options, const Alignment& links) {
  const int64_t rows = q->data.rows;
  const int64_t head_dim = q->data.cols / options.heads;
  const AlignArgs args{.q = q->data.col_range(0, head_dim),
                       .k = kv->data.col_range(0, head_dim),
                       .queries = options.queries,
                       .keys = options.keys,
                       .weights = links.weights};
  if (args.weights) {
    expect_shape("align: the weights", args.weights, rows, options.keys.longest);
    tape.backend().align(args);
  }
  if (!links.link_offsets) return;
  expect_shape("align: the links' offsets", links.link_offsets, 1, rows + 1);

  // The loss is added here, since a forward may run twice. Attention's backward has by now assigned both gradients.
  const auto backward = [=, &tape] {
    AlignArgs forward = args;
    forward.weights = tape.arena().take(DType::f32, rows, args.keys.longest);
    const Tensor row_losses = tape.arena().take(DType::f32, 1, rows);
    tape.backend().align(forward);
    tape.backend().align_backward({.forward = forward,
                                   .link_offsets = links.link_offsets,
                                   .links = links.links,
                                   .weight = links.weight,
                                   .gradient_scale = links.scale,
                                   .row_losses = row_losses,
                                   .totals = links.totals,
                                   .d_q = q->gradient.col_range(0, head_dim),
                                   .d_k = kv->gradient.col_range(0, head_dim)});
    for (const Tensor& tensor : {forward.weights, row_losses}) tape.arena().recycle(tensor);
  };
  tape.record("align", {.backward = backward});
}

}  // namespace flowtrain::gpu
