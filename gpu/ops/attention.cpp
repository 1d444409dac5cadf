#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {

Value attention(Step& step, Value q, Value kv, const AttentionOptions& options) {
  const int64_t dim = q == kv ? q->data.cols / 3 : q->data.cols;
  const int64_t first_key = q == kv ? dim : 0;
  expect_shape("attention: the keys and values", kv->data, kv->data.rows, first_key + 2 * dim);
  expect_shape("attention: the key offsets", options.keys.offsets, 1, options.queries.offsets.cols);
  if (dim % options.heads != 0) {
    throw std::invalid_argument(fmt::format("attention: {} heads do not divide {} channels", options.heads, dim));
  }

  Value out = step.result(q, dim);
  const AttentionArgs args{.q = q->data.col_range(0, dim),
                           .k = kv->data.col_range(first_key, dim),
                           .v = kv->data.col_range(first_key + dim, dim),
                           .queries = options.queries,
                           .keys = options.keys,
                           .heads = options.heads,
                           .causal = options.causal,
                           .dropout = step.dropout(options.dropout, q),
                           .out = out->data,
                           .log_sum_exp = step.arena().take(DType::f32, 1, q->data.rows * options.heads)};
  step.backend().attention(args);

  const auto backward = [=, &step] {
    if (q->gradient || kv->gradient) throw std::logic_error("attention: another op uses its inputs");
    const Tensor d_q = step.gradient_for(q).tensor;
    const Tensor d_kv = step.gradient_for(kv).tensor;
    step.backend().attention_backward({.forward = args,
                                       .d_out = out->gradient,
                                       .d_q = d_q.col_range(0, dim),
                                       .d_k = d_kv.col_range(first_key, dim),
                                       .d_v = d_kv.col_range(first_key + dim, dim)});
  };
  step.record({{}, {out}, backward});
  return out;
}

}  // namespace flowtrain::gpu
