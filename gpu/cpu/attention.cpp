// Attention over packed sequences. One head of one sequence is a task, and its scores exist only for a tile of
// queries at a time: the backward pass computes them again. The products are far too small to pay for oneDNN's
// packing, so a register-tiled loop does them.

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t tile_rows = 16;

/// Part of a matrix, which `transposed` turns without moving it.
struct View {
  float* data;
  int64_t row_step;
  int64_t col_step = 1;

  float* operator[](int64_t r) const { return data + r * row_step; }
  View from(int64_t r) const { return {(*this)[r], row_step, col_step}; }
  View transposed() const { return {data, col_step, row_step}; }
};

/// c[m, n] (+)= a[m, k] · b[k, n]. Only `a` may be transposed.
struct Product {
  View a, b, c;
  int64_t m, n, k;
  bool add = false;
};

template <int Rows, int Vectors, class Lanes>
HWY_INLINE void multiply_tile(const Product& product, int64_t first_row, Lanes lanes) {
  const Product p = product;  // A copy, which the stores below cannot alias.
  Vector sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = zeros();
  for (int64_t j = 0; j < p.k; ++j) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows * Vectors; ++i) {
      const Vector a = splat(p.a[first_row + i / Vectors][j * p.a.col_step]);
      Vector& sum = sums[i / Vectors][i % Vectors];
      sum = hn::MulAdd(a, lanes.load(p.b[j] + i % Vectors * width), sum);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows * Vectors; ++i) {
    store_or_add(lanes, sums[i / Vectors][i % Vectors], p.c[first_row + i / Vectors] + i % Vectors * width, p.add);
  }
}

template <int Rows>
HWY_INLINE void multiply_rows(const Product& p, int64_t first_row) {
  int64_t column = 0;
  for (; column + 2 * width <= p.n; column += 2 * width) multiply_tile<Rows, 2>(p, first_row, Whole{column});
  for (; column + width <= p.n; column += width) multiply_tile<Rows, 1>(p, first_row, Whole{column});
  if (column < p.n) multiply_tile<Rows, 1>(p, first_row, Tail{column, p.n - column});
}

void multiply(const Product& p) {
  int64_t r = 0;
  for (; r + 4 <= p.m; r += 4) multiply_rows<4>(p, r);
  if (p.m - r == 3) multiply_rows<3>(p, r);
  if (p.m - r == 2) multiply_rows<2>(p, r);
  if (p.m - r == 1) multiply_rows<1>(p, r);
}

/// One head of one sequence, with scratch for its transposed keys and values and for two tiles of scores.
struct Head {
  Head(const AttentionArgs& attention, int64_t task, Threads& threads, int part)
      : args(attention), head(task % args.heads), dim(args.q.cols / args.heads) {
    const int32_t* query_offsets = row<int32_t>(args.queries.offsets) + task / args.heads;
    const int32_t* key_offsets = row<int32_t>(args.keys.offsets) + task / args.heads;
    first_query = query_offsets[0];
    queries = query_offsets[1] - first_query;
    first_key = key_offsets[0];
    keys = key_offsets[1] - first_key;

    // An odd number of vectors to a row keeps the rows from sharing cache sets.
    const int64_t step = (round_up(keys, width) / width | 1) * width;
    float* scratch = threads.scratch(part, 2 * (dim + tile_rows) * step);
    keys_t = {scratch, step};
    values_t = keys_t.from(dim);
    scores = values_t.from(dim);
    d_scores = scores.from(tile_rows);
  }

  View query_rows(const Tensor& tensor) const { return {row(tensor, first_query) + head * dim, tensor.stride}; }
  View key_rows(const Tensor& tensor) const { return {row(tensor, first_key) + head * dim, tensor.stride}; }
  int64_t visible(int64_t query) const { return args.causal ? query + 1 + keys - queries : keys; }
  float scale() const { return 1 / std::sqrt(static_cast<float>(dim)); }
  float& log_sum_exp(int64_t query) const { return row(args.log_sum_exp)[(first_query + query) * args.heads + head]; }
  RowDropout dropout(int64_t query) const { return {args.dropout, first_query + query, head}; }

  /// to[dim, keys] = fromᵀ * factor, with zeros up to a whole vector.
  void transpose(const Tensor& from, View to, float factor) const {
    const View rows = key_rows(from);
    for (int64_t c = 0; c < dim; ++c) {
      float* out = to[c];
      Whole{(keys - 1) / width * width}.store(zeros(), out);
      for (int64_t key = 0; key < keys; ++key) out[key] = rows[key][c] * factor;
    }
  }

  const AttentionArgs& args;
  int64_t head, dim, first_query, queries, first_key, keys;
  View keys_t, values_t, scores, d_scores;
};

/// `x` where the key is one of the first `visible`, and `rest` beyond.
HWY_INLINE Vector if_visible(Whole lanes, int64_t visible, Vector x, Vector rest) {
  return hn::IfThenElse(hn::FirstN(Floats(), std::clamp<int64_t>(visible - lanes.column, 0, width)), x, rest);
}

/// Turns a row of `size` scores into weights, and returns the log of the softmax's denominator.
float softmax(float* scores, int64_t size, int64_t visible, const RowDropout& dropout) {
  Vector highest = splat(-INFINITY);
  for (Whole at{0}; at.column < size; at.column += width) {
    highest = hn::Max(highest, if_visible(at, visible, at.load(scores), highest));
  }
  const float top = max_of(highest);
  Vector total = zeros();
  for (Whole at{0}; at.column < size; at.column += width) {
    const Vector weight = if_visible(at, visible, exp(at.load(scores) - splat(top)), zeros());
    at.store(weight, scores);
    total += weight;
  }
  const float partition = sum_of(total);
  const Vector inverse = splat(1 / partition);
  for (Whole at{0}; at.column < size; at.column += width) {
    at.store(dropout.apply(at.load(scores) * inverse, at.column), scores);
  }
  return top + std::log(partition);
}

void forward(const Head& h) {
  const AttentionArgs& args = h.args;
  h.transpose(args.k, h.keys_t, h.scale());
  for (int64_t first = 0; first < h.queries; first += tile_rows) {
    const int64_t rows = std::min(tile_rows, h.queries - first);
    const int64_t keys = h.visible(first + rows - 1);
    multiply({h.query_rows(args.q).from(first), h.keys_t, h.scores, rows, round_up(keys, width), h.dim});
    for (int64_t r = 0; r < rows; ++r) {
      h.log_sum_exp(first + r) = softmax(h.scores[r], keys, h.visible(first + r), h.dropout(first + r));
    }
    multiply({h.scores, h.key_rows(args.v), h.query_rows(args.out).from(first), rows, h.dim, keys});
  }
}

/// Turns row `r` of the scores into weights, and of `d_scores` from the weights' gradient into that of q · k.
void softmax_backward(const Head& h, int64_t r, int64_t query, int64_t size, const float* d_out) {
  const float* out = h.query_rows(h.args.out)[query];
  Vector products = zeros();
  for_vectors(h.dim, [&](auto lanes)
                         FLOWTRAIN_VECTORS { products = hn::MulAdd(lanes.load(out), lanes.load(d_out), products); });
  const Vector expected = splat(sum_of(products));
  const Vector log_sum_exp = splat(h.log_sum_exp(query));
  const Vector scale = splat(h.scale());
  const RowDropout dropout = h.dropout(query);
  const int64_t visible = h.visible(query);
  float* scores = h.scores[r];
  float* d_scores = h.d_scores[r];
  for (Whole at{0}; at.column < size; at.column += width) {
    const Vector weight = if_visible(at, visible, exp(at.load(scores) - log_sum_exp), zeros());
    const Vector kept = dropout.apply(weight, at.column);
    at.store(kept, scores);
    at.store((kept * at.load(d_scores) - weight * expected) * scale, d_scores);
  }
}

void backward(const Head& h, const AttentionBackwardArgs& args) {
  h.transpose(h.args.k, h.keys_t, h.scale());
  h.transpose(h.args.v, h.values_t, 1);
  // From the last tile, which sees every key and so can assign their gradients.
  for (int64_t last = h.queries; last > 0;) {
    const int64_t first = (last - 1) / tile_rows * tile_rows;
    const int64_t rows = last - first;
    const int64_t keys = h.visible(last - 1);
    const bool add = last != h.queries;
    const View q = h.query_rows(h.args.q).from(first);
    const View d_out = h.query_rows(args.d_out).from(first);
    multiply({q, h.keys_t, h.scores, rows, round_up(keys, width), h.dim});
    multiply({d_out, h.values_t, h.d_scores, rows, round_up(keys, width), h.dim});
    for (int64_t r = 0; r < rows; ++r) softmax_backward(h, r, first + r, keys, d_out[r]);
    multiply({h.d_scores, h.key_rows(h.args.k), h.query_rows(args.d_q).from(first), rows, h.dim, keys});
    multiply({h.d_scores.transposed(), q, h.key_rows(args.d_k), keys, h.dim, rows, add});
    multiply({h.scores.transposed(), d_out, h.key_rows(args.d_v), keys, h.dim, rows, add});
    last = first;
  }
}

template <class Body>
void for_heads(Threads& threads, const AttentionArgs& args, const Body& body) {
  const int64_t work_each = args.queries.longest * args.keys.longest * args.q.cols / args.heads / 4;
  threads.for_ranges(args.queries.count() * args.heads, work_each, [&](Range range) HWY_ATTR {
    for (int64_t task = range.first; task < range.last; ++task) body(Head(args, task, threads, range.part));
  });
}

}  // namespace

void attention(Threads& threads, const AttentionArgs& args) { for_heads(threads, args, forward); }

void attention_backward(Threads& threads, const AttentionBackwardArgs& args) {
  for_heads(threads, args.forward, [&](const Head& head) HWY_ATTR { backward(head, args); });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(attention);
void attention(Threads& threads, const AttentionArgs& args) { HWY_DYNAMIC_DISPATCH(attention)(threads, args); }

HWY_EXPORT(attention_backward);
void attention_backward(Threads& threads, const AttentionBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(attention_backward)(threads, args);
}

}  // namespace flowtrain::gpu::cpu
#endif
