#include "gpu/ops/ops.h"
#include "gpu/ops/shapes.h"

namespace flowtrain::gpu {
namespace {

/// Where attention's inputs lie in their values.
struct Columns {
  int64_t dim = 0;     ///< Of the queries, which come first.
  int64_t kv_dim = 0;  ///< Of the keys, and of the values, which follow them.
  int64_t first_key = 0;

  Tensor keys_and_values(const Tensor& kv) const { return kv.col_range(first_key, 2 * kv_dim); }
};

Columns columns_of(Value q, Value kv, const AttentionOptions& options) {
  const int64_t kv_heads = options.kv_heads == 0 ? options.heads : options.kv_heads;
  const int64_t heads = q == kv ? options.heads + 2 * kv_heads : options.heads;
  if (q->data.cols % heads != 0 || options.heads % kv_heads != 0) {
    throw std::invalid_argument(fmt::format("attention: {} heads, with {} of keys, do not divide {} channels",
                                            options.heads, kv_heads, q->data.cols));
  }
  const int64_t head_dim = q->data.cols / heads;
  const int64_t dim = options.heads * head_dim;
  const Columns columns{dim, kv_heads * head_dim, q == kv ? dim : 0};
  if (kv != nullptr) {
    expect_shape("attention: the keys and values", kv->data, kv->data.rows, columns.first_key + 2 * columns.kv_dim);
  }
  return columns;
}

Value attend_to_cache(Tape& tape, Value q, const Columns& columns, const AttentionOptions& options) {
  const Tensor& cached = options.cache->layers[options.layer];
  Value out = tape.result(q, columns.dim);
  tape.backend().cached_attention({.q = q->data.col_range(0, columns.dim),
                                   .k = cached.col_range(0, columns.kv_dim),
                                   .v = cached.col_range(columns.kv_dim, columns.kv_dim),
                                   .keys = options.cache->seen,
                                   .heads = options.heads,
                                   .out = out->data});
  return out;
}

Value attend(Tape& tape, Value q, Value kv, const Columns& columns, const AttentionOptions& options) {
  expect_shape("attention: the key offsets", options.keys.offsets, 1, options.queries.offsets.cols);
  const int64_t dim = columns.dim;
  const Tensor keys = columns.keys_and_values(kv->data);
  Value out = tape.result(q, dim);
  const AttentionArgs args{.q = q->data.col_range(0, dim),
                           .k = keys.col_range(0, columns.kv_dim),
                           .v = keys.col_range(columns.kv_dim, columns.kv_dim),
                           .queries = options.queries,
                           .keys = options.keys,
                           .heads = options.heads,
                           .causal = options.causal,
                           .dropout = tape.dropout(options.dropout, q),
                           .out = out->data,
                           .log_sum_exp = tape.arena().take(DType::f32, 1, q->data.rows * options.heads)};
  tape.backend().attention(args);

  const auto backward = [=, &tape] {
    if (q->gradient || kv->gradient) throw std::logic_error("attention: another op uses its inputs");
    const Tensor d_q = tape.gradient_for(q).tensor;
    const Tensor d_kv = columns.keys_and_values(tape.gradient_for(kv).tensor);
    tape.backend().attention_backward({.forward = args,
                                       .d_out = out->gradient,
                                       .d_q = d_q.col_range(0, dim),
                                       .d_k = d_kv.col_range(0, columns.kv_dim),
                                       .d_v = d_kv.col_range(columns.kv_dim, columns.kv_dim)});
  };
  tape.record("attention", {{}, {out}, backward});
  return out;
}

}  // namespace

void rotate(Tape& tape, Value x, int64_t cols, const Tensor& positions, const Tensor& frequencies) {
  expect_shape("rotate: the positions", positions, 1, x->data.rows);
  if (cols > x->data.cols || cols % (2 * frequencies.cols) != 0) {
    throw std::invalid_argument(
        fmt::format("rotate: {} of {} channels are not whole heads of {}", cols, x->data.cols, 2 * frequencies.cols));
  }
  tape.backend().rotate({x->data.col_range(0, cols), positions, frequencies});
  const auto backward = [=, &tape] {
    tape.backend().rotate(
        {.x = x->gradient.col_range(0, cols), .positions = positions, .frequencies = frequencies, .reverse = true});
  };
  tape.record("rotate", {.backward = backward});
}

Value attention(Tape& tape, Value q, Value kv, const AttentionOptions& options) {
  const Columns columns = columns_of(q, kv, options);
  const KeyCache* cache = options.cache;
  if (cache != nullptr && kv != nullptr) {
    expect_shape("attention: the new slots", cache->new_slots, 1, kv->data.rows);
    tape.backend().copy_rows(
        {.from = columns.keys_and_values(kv->data), .to = cache->layers[options.layer], .to_rows = cache->new_slots});
  }
  if (cache != nullptr && cache->seen.runs) return attend_to_cache(tape, q, columns, options);
  if (kv == nullptr) throw std::invalid_argument("attention: there are no keys, new or cached");
  return attend(tape, q, kv, columns, options);
}

}  // namespace flowtrain::gpu
