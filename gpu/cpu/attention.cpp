// Attention over packed sequences. Its scores exist only for a tile of one head's queries at a time: the backward pass
// computes them again. Each thread takes a run of tiles of about the same work, and lays out a head's keys and values
// once for all the tiles and heads of queries that read them.

#include <cmath>
#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

constexpr int panel_vectors = many_registers ? 4 : 2;
/// The backward pass takes so many keys at a time, so that their scores stay near the processor.
constexpr int64_t key_block = 128;

/// Part of a matrix, which `transposed` turns without moving it.
struct View {
  float* data = nullptr;
  int64_t row_step = 0;
  int64_t col_step = 1;

  float* operator[](int64_t r) const { return data + r * row_step; }
  View from(int64_t r, int64_t c = 0) const { return {(*this)[r] + c * col_step, row_step, col_step}; }
  View transposed() const { return {data, col_step, row_step}; }
};

/// c[m, n] (+)= a[m, k] · b[k, n]. Only `a` may be transposed.
struct Product {
  View a, b, c;
  int64_t m, n, k;
  bool add = false;
};

template <int Rows, int Vectors, class Lanes>
HWY_NOINLINE void multiply_strip(const Product& product, int64_t first_row, Lanes lanes) {
  const Product p = product;  // A copy, which the stores below cannot alias.
  Vector sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = zeros();
  const float* left = p.a[first_row];
  const float* right = p.b.data;
  for (int64_t j = 0; j < p.k; ++j, left += p.a.col_step, right += p.b.row_step) {
    Vector b[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) b[v] = lanes.load(right + v * width);
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      const Vector a = splat(left[r * p.a.row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(a, b[v], sums[r][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i)
    store_or_add(lanes, sums[i / Vectors][i % Vectors], p.c[first_row + i / Vectors] + i % Vectors * width, p.add);
}

template <int Vectors, int Rows = strip_rows, class Lanes>
HWY_INLINE void multiply_panel(const Product& p, Lanes lanes, int64_t first_row = 0) {
  for (; first_row + Rows <= p.m; first_row += Rows) multiply_strip<Rows, Vectors>(p, first_row, lanes);
  if constexpr (Rows > 1) {
    if (first_row < p.m) multiply_panel<Vectors, Rows - 1>(p, lanes, first_row);
  }
}

template <int Vectors = panel_vectors>
void multiply(const Product& p, int64_t column = 0) {
  for (; column + Vectors * width <= p.n; column += Vectors * width) multiply_panel<Vectors>(p, Whole{column});
  if (column == p.n) return;
  if constexpr (Vectors > 1) {
    multiply<Vectors - 1>(p, column);
  } else {
    multiply_panel<1, 2>(p, Tail{column, p.n - column});
  }
}

/// The rows and the work of one sequence.
struct Sequence {
  Sequence(const AttentionArgs& args, int64_t index)
      : first_query(row<int32_t>(args.queries.offsets)[index]),
        queries(row<int32_t>(args.queries.offsets)[index + 1] - first_query),
        first_key(row<int32_t>(args.keys.offsets)[index]),
        keys(row<int32_t>(args.keys.offsets)[index + 1] - first_key),
        causal(args.causal),
        // A tall tile reuses the keys more, and a causal mask wastes more of it.
        tile_rows(causal && queries <= 256 ? 24 : most_tile_rows) {}

  static constexpr int64_t most_tile_rows = 48;

  int64_t visible(int64_t query) const { return causal ? query + 1 + keys - queries : keys; }
  /// The work of one head's queries before this one, in scores.
  int64_t work_before(int64_t query) const { return query * (visible(0) + visible(query - 1) + 2 * width) / 2; }

  int64_t first_query, queries, first_key, keys;
  bool causal;
  int64_t tile_rows;
};

/// One head of one sequence's keys and values, laid out in a thread's scratch, with room for a tile's scores.
struct Keys : Sequence {
  Keys(const AttentionArgs& attention, const Sequence& sequence, int64_t key_head, bool backward, Threads& threads,
       int part)
      : Sequence(sequence), args(attention), head(key_head), dim(args.q.cols / args.heads) {
    // An odd number of vectors to a row keeps the rows from sharing cache sets.
    const int64_t step = (round_up(keys, width) / width | 1) * width;
    const int64_t score_step = backward ? std::min(step, key_block + width) : step;
    float* room = threads.scratch(part, 5 * dim * step + 2 * most_tile_rows * score_step);
    const auto take = [&](int64_t floats) { return std::exchange(room, room + floats); };
    scores = {take(most_tile_rows * score_step), score_step};
    keys_t = transposed(args.k, {take(dim * step), step}, scale());
    // Rows that lie far apart are worth a copy only where many tiles read them.
    rows = rows_of(backward ? args.k : args.v);
    if (queries > most_tile_rows) rows = copy(rows, {take(dim * step), dim});
    if (!backward) return;
    d_scores = {take(most_tile_rows * score_step), score_step};
    values_t = transposed(args.v, {take(dim * step), step}, 1);
    d_k = {take(2 * dim * step), dim};
    d_v = d_k.from(keys);
    std::fill_n(d_k.data, 2 * keys * dim, 0.0F);
  }

  View rows_of(const Tensor& tensor) const { return {row(tensor, first_key) + head * dim, tensor.stride}; }
  float scale() const { return 1 / std::sqrt(static_cast<float>(dim)); }

  View copy(View from, View to, bool add = false) const {
    for (int64_t key = 0; key < keys; ++key)
      for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS { store_or_add(lanes, lanes.load(from[key]), to[key], add); });
    return to;
  }

  /// Sets to[dim, keys] to the transpose times `factor`, with zeros up to a whole vector.
  View transposed(const Tensor& tensor, View to, float factor) const {
    const View from = rows_of(tensor);
    for (int64_t c = 0; c < dim; ++c) Whole{(keys - 1) / width * width}.store(zeros(), to[c]);
    for (int64_t key = 0; key + 4 <= keys; key += 4) {
      for (int64_t c = 0; c + 4 <= dim; c += 4) transpose_four(from[key] + c, from.row_step, to[c] + key, to.row_step);
    }
    for (int64_t key = dim % 4 == 0 ? keys / 4 * 4 : 0; key < keys; ++key) {
      for (int64_t c = key < keys / 4 * 4 ? dim / 4 * 4 : 0; c < dim; ++c) to[c][key] = from[key][c];
    }
    for (int64_t c = 0; c < dim && factor != 1; ++c) {
      for (Whole at{0}; at.column < keys; at.column += width) at.store(at.load(to[c]) * splat(factor), to[c]);
    }
    return to;
  }

  const AttentionArgs& args;
  int64_t head, dim;
  View keys_t, values_t, scores, d_scores;
  View rows;      ///< The values going forward, and the keys going backward.
  View d_k, d_v;  ///< The sums over the tiles that this thread has done.
};

/// Some queries of one head.
struct Tile {
  const Keys& keys;
  int64_t head, first, rows;

  View rows_of(const Tensor& tensor) const {
    return {row(tensor, keys.first_query + first) + head * keys.dim, tensor.stride};
  }
  float& log_sum_exp(int64_t r) const {
    return row(keys.args.log_sum_exp)[(keys.first_query + first + r) * keys.args.heads + head];
  }
  RowDropout dropout(int64_t r) const { return {keys.args.dropout, keys.first_query + first + r, head}; }
};

/// Calls `body(at, mask)` for each vector of a row of `size` scores, where `mask(x, rest)` gives `rest` in the lanes
/// past the first `visible` scores.
template <class Body>
HWY_INLINE void for_scores(int64_t size, int64_t visible, const Body& body) {
  Whole at{0};
  for (; at.column + width <= std::min(size, visible); at.column += width)
    body(at, [](Vector x, Vector /*rest*/) FLOWTRAIN_VECTORS { return x; });
  for (; at.column < size; at.column += width) {
    const auto seen = hn::FirstN(Floats(), std::clamp<int64_t>(visible - at.column, 0, width));
    body(at, [&](Vector x, Vector rest) FLOWTRAIN_VECTORS { return hn::IfThenElse(seen, x, rest); });
  }
}

void forward(const Tile& tile) {
  const Keys& k = tile.keys;
  const int64_t keys = k.visible(tile.first + tile.rows - 1);
  multiply({tile.rows_of(k.args.q), k.keys_t, k.scores, tile.rows, round_up(keys, width), k.dim});
  // Each step goes over all rows, so that one row's reduction overlaps the next row's.
  std::array<float, Sequence::most_tile_rows> tops;
  std::array<float, Sequence::most_tile_rows> partitions;
  for (int64_t r = 0; r < tile.rows; ++r) {
    const float* scores = k.scores[r];
    Vector highest = splat(-INFINITY);
    for_scores(keys, k.visible(tile.first + r), [&](Whole at, const auto& mask) FLOWTRAIN_VECTORS {
      highest = hn::Max(highest, mask(at.load(scores), splat(-INFINITY)));
    });
    tops[r] = max_of(highest);
  }
  for (int64_t r = 0; r < tile.rows; ++r) {
    float* scores = k.scores[r];
    const RowDropout dropout = tile.dropout(r);
    const Vector top = splat(tops[r]);
    Vector total = zeros();
    for_scores(keys, k.visible(tile.first + r), [&](Whole at, const auto& mask) FLOWTRAIN_VECTORS {
      const Vector weight = mask(exp(at.load(scores) - top), zeros());
      at.store(dropout.apply(weight, at.column), scores);
      total += weight;
    });
    partitions[r] = sum_of(total);
  }
  const View out = tile.rows_of(k.args.out);
  multiply({k.scores, k.rows, out, tile.rows, k.dim, keys});
  for (int64_t r = 0; r < tile.rows; ++r) {
    tile.log_sum_exp(r) = tops[r] + std::log(partitions[r]);
    const Vector inverse = splat(1 / partitions[r]);
    for_vectors(k.dim, [&](auto lanes) FLOWTRAIN_VECTORS { lanes.store(lanes.load(out[r]) * inverse, out[r]); });
  }
}

/// Turns row `r` of the scores into weights, and of `d_scores` from the weights' gradient into that of q · k.
/// `expected` is the row's d_out · out.
void softmax_backward(const Tile& tile, int64_t r, int64_t first_key, int64_t size, float expected) {
  const Vector log_sum_exp = splat(tile.log_sum_exp(r));
  const Vector scale = splat(tile.keys.scale());
  const RowDropout dropout = tile.dropout(r);
  float* scores = tile.keys.scores[r];
  float* d_scores = tile.keys.d_scores[r];
  for_scores(size, tile.keys.visible(tile.first + r) - first_key, [&](Whole at, const auto& mask) FLOWTRAIN_VECTORS {
    const Vector weight = mask(exp(at.load(scores) - log_sum_exp), zeros());
    const Vector kept = dropout.apply(weight, first_key + at.column);
    at.store(kept, scores);
    at.store((kept * at.load(d_scores) - weight * splat(expected)) * scale, d_scores);
  });
}

void backward(const Tile& tile, const AttentionBackwardArgs& args) {
  const Keys& k = tile.keys;
  const View q = tile.rows_of(k.args.q);
  const View out = tile.rows_of(k.args.out);
  const View d_out = tile.rows_of(args.d_out);
  std::array<float, Sequence::most_tile_rows> expected;
  for (int64_t r = 0; r < tile.rows; ++r) {
    Vector sum = zeros();
    for_vectors(k.dim,
                [&](auto lanes) FLOWTRAIN_VECTORS { sum = hn::MulAdd(lanes.load(out[r]), lanes.load(d_out[r]), sum); });
    expected[r] = sum_of(sum);
  }
  const int64_t seen = k.visible(tile.first + tile.rows - 1);
  for (int64_t first = 0; first < seen; first += key_block) {
    const int64_t keys = std::min(key_block, seen - first);
    multiply({q, k.keys_t.from(0, first), k.scores, tile.rows, round_up(keys, width), k.dim});
    multiply({d_out, k.values_t.from(0, first), k.d_scores, tile.rows, round_up(keys, width), k.dim});
    for (int64_t r = 0; r < tile.rows; ++r) softmax_backward(tile, r, first, keys, expected[r]);
    multiply({k.d_scores, k.rows.from(first), tile.rows_of(args.d_q), tile.rows, k.dim, keys, first > 0});
    multiply({k.d_scores.transposed(), q, k.d_k.from(first), keys, k.dim, tile.rows, true});
    multiply({k.scores.transposed(), d_out, k.d_v.from(first), keys, k.dim, tile.rows, true});
  }
}

/// Calls `on_tile` for each tile, on the thread in whose run of the work it begins. When a thread is done with a head
/// of keys, it calls `on_keys(keys, part, began)`, where `began` says that the thread did that head's first tile.
template <class OnTile, class OnKeys>
void for_tiles(Threads& threads, const AttentionArgs& args, bool backward, const OnTile& on_tile,
               const OnKeys& on_keys) {
  int64_t all = 0;
  for (int64_t index = 0; index < args.queries.count(); ++index) {
    const Sequence sequence(args, index);
    all += args.heads * sequence.work_before(sequence.queries);
  }
  const int parts = threads.parts_for(all * args.q.cols / args.heads / 4);
  threads.run(parts, [&](int part) HWY_ATTR {
    const int64_t from = all * part / parts;
    const int64_t to = all * (part + 1) / parts;
    int64_t done = 0;
    for (int64_t index = 0; index < args.queries.count() && done < to; ++index) {
      const Sequence sequence(args, index);
      const int64_t head_work = sequence.work_before(sequence.queries);
      for (int64_t head = 0; head < args.heads;) {
        std::optional<Keys> keys;
        const bool began = done >= from;
        for (const int64_t end = head + args.group(); head < end; ++head, done += head_work) {
          for (int64_t first = 0; first < sequence.queries && done + head_work > from; first += sequence.tile_rows) {
            if (const int64_t start = done + sequence.work_before(first); start < from || start >= to) continue;
            if (!keys) keys.emplace(args, sequence, head / args.group(), backward, threads, part);
            on_tile(Tile{*keys, head, first, std::min(sequence.tile_rows, sequence.queries - first)});
          }
        }
        if (keys) on_keys(*keys, part, began);
      }
    }
  });
}

}  // namespace

void attention(Threads& threads, const AttentionArgs& args) {
  for_tiles(threads, args, false, forward, [](const Keys& /*keys*/, int /*part*/, bool /*began*/) {});
}

void attention_backward(Threads& threads, const AttentionBackwardArgs& args) {
  // A thread's first head of keys may be one that an earlier thread began. Its sums are added once all have ended.
  struct Late {
    std::optional<Keys> keys;
    std::vector<float> sums;
  };
  std::vector<Late> late(threads.count());
  const auto put = [&](const Keys& keys, View sums, bool add) HWY_ATTR {
    keys.copy(sums, keys.rows_of(args.d_k), add);
    keys.copy(sums.from(keys.keys), keys.rows_of(args.d_v), add);
  };
  for_tiles(
      threads, args.forward, true, [&](const Tile& tile) HWY_ATTR { backward(tile, args); },
      [&](const Keys& keys, int part, bool began) HWY_ATTR {
        if (began) return put(keys, keys.d_k, false);
        late[part].keys.emplace(keys);
        late[part].sums.assign(keys.d_k.data, keys.d_v[keys.keys]);
      });
  for (Late& each : late) {
    if (each.keys) put(*each.keys, {each.sums.data(), each.keys->dim}, true);
  }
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
