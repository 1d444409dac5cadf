// The kernels that only a search runs: attention over a cache, the likeliest tokens, and random draws.

#include <cmath>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/search.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE float largest(const float* values, int64_t size) {
  Vector highest = splat(-INFINITY);
  for (; size >= 4 * width; size -= 4 * width, values += 4 * width) {
    highest = hn::Max(highest, hn::Max(hn::Max(Whole{0}.load(values), Whole{width}.load(values)),
                                       hn::Max(Whole{2 * width}.load(values), Whole{3 * width}.load(values))));
  }
  for_vectors(size, [&](auto lanes)
                        FLOWTRAIN_VECTORS { highest = hn::Max(highest, lanes.within(lanes.load(values), highest)); });
  return max_of(highest);
}

/// Replaces each value by exp((value - top) * scale), and returns their sum.
HWY_INLINE float exponentiate(float* values, int64_t size, float top, float scale) {
  Vector total = zeros();
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector weight = lanes.within(exp((lanes.load(values) - splat(top)) * splat(scale)), zeros());
    lanes.store(weight, values);
    total += weight;
  });
  return sum_of(total);
}

HWY_INLINE float log_sum_exp(const float* logits, int64_t size, float top) {
  Vector total = zeros();
  for_vectors(size, [&](auto lanes)
                        FLOWTRAIN_VECTORS { total += lanes.within(exp(lanes.load(logits) - splat(top)), zeros()); });
  return top + std::log(sum_of(total));
}

/// Lists where each row of the cache begins that a query sees, in elements.
void list_keys(const CachedAttentionArgs& args, int64_t query, std::vector<int64_t>& starts) {
  starts.clear();
  const int32_t* run = row<int32_t>(args.keys.runs) + 2 * query;
  for (int64_t slot = run[0]; slot < run[0] + run[1]; ++slot) starts.push_back(slot * args.k.stride);
  const int32_t* listed = row<int32_t>(args.keys.listed, query);
  for (int64_t i = 0; i < args.keys.listed.cols && listed[i] >= 0; ++i) starts.push_back(listed[i] * args.k.stride);
}

/// Sets `Vectors` vectors of `out` to the sum of the values, by their weights, times `factor`.
template <int Vectors, class Lanes>
HWY_INLINE void mix_values(const float* values, std::span<const int64_t> starts, const float* weights, float factor,
                           Lanes lanes, float* out) {
  std::array<Vector, Vectors> sums;
  sums.fill(zeros());
  for (size_t key = 0; key < starts.size(); ++key) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v)
      sums[v] = hn::MulAdd(splat(weights[key]), lanes.load(values + starts[key] + v * width), sums[v]);
  }
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) lanes.store(sums[v] * splat(factor), out + v * width);
}

/// Some heads of one query. The cache is too large to stay near the processor, so while it reads each row of keys in
/// one go, it fetches that row's values and a later row's keys. `starts` lists this query's `keys`, and then the next
/// one's.
void attend(const CachedAttentionArgs& args, int64_t query, Range heads, std::span<const int64_t> starts, int64_t keys,
            float* scores) {
  const int64_t dim = args.q.cols / args.heads;
  const int64_t group = args.q.cols / args.k.cols;
  const float* q = row(args.q, query);
  const float* all_keys = row(args.k);
  const float* all_values = row(args.v);
  const int64_t first_column = heads.first / group * dim;
  const int64_t first_member = heads.first % group;
  for (int64_t key = 0; key < keys; ++key) {
    const int64_t later = starts[std::min<size_t>(key + 4, starts.size() - 1)];
    for (int64_t head = heads.first, member = first_member, column = first_column; head < heads.last; ++head) {
      Vector sum = zeros();
      for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
        __builtin_prefetch(all_keys + later + column + lanes.column);
        __builtin_prefetch(all_values + starts[key] + column + lanes.column);
        sum = hn::MulAdd(lanes.load(q + head * dim), lanes.load(all_keys + starts[key] + column), sum);
      });
      scores[head * keys + key] = sum_of(sum);
      if (++member < group) continue;
      member = 0;
      column += dim;
    }
  }
  for (int64_t head = heads.first; head < heads.last; ++head) {
    float* weights = scores + head * keys;
    const float factor =
        1 / exponentiate(weights, keys, largest(weights, keys), 1 / std::sqrt(static_cast<float>(dim)));
    const float* values = all_values + head / group * dim;
    float* out = row(args.out, query) + head * dim;
    int64_t column = 0;
    for (; column + 4 * width <= dim; column += 4 * width)
      mix_values<4>(values, starts.first(keys), weights, factor, Whole{column}, out);
    for_vectors(dim - column, [&](auto lanes) FLOWTRAIN_VECTORS {
      mix_values<1>(values + column, starts.first(keys), weights, factor, lanes, out + column);
    });
  }
}

Candidate draw(const DrawTokensArgs& args, int64_t r) {
  float* logits = row(args.logits, r);
  const int64_t size = args.logits.cols;
  const float log_total = log_sum_exp(logits, size, largest(logits, size));
  for (int64_t i = 0; i < args.banned.cols; ++i) logits[row<int32_t>(args.banned)[i]] = -INFINITY;
  const float top = largest(logits, size);
  const auto weights_at = [&](auto lanes) FLOWTRAIN_VECTORS {
    return lanes.within(exp((lanes.load(logits) - splat(top)) * splat(1 / args.temperature)), zeros());
  };
  double total = 0;
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS { total += sum_of(weights_at(lanes)); });
  double left = total * row(args.uniforms)[r];
  int64_t token = -1;
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    if (token >= 0) return;
    const Vector weights = weights_at(lanes);
    if (const float sum = sum_of(weights); !(left < sum)) {
      left -= sum;
      return;
    }
    // If rounding leaves a crumb, the last token with any weight takes it.
    std::array<float, width> each;
    hn::StoreU(weights, Floats(), each.data());
    for (int64_t lane = 0; lane < width && left >= 0; left -= each[lane++])
      token = each[lane] > 0 ? lanes.column + lane : token;
  });
  if (token < 0) token = std::max_element(logits, logits + size) - logits;
  return {static_cast<int32_t>(token), logits[token] - log_total};
}

void find_top(const float* logits, int64_t size, std::span<Candidate> best, bool normalizes) {
  // Until the end, `best` holds logits. `place` drops what is at `at`.
  const auto place = [&](int64_t token, int64_t at) {
    for (; at > 0 && best[at - 1].log_probability < logits[token]; --at) best[at] = best[at - 1];
    best[at] = {static_cast<int32_t>(token), logits[token]};
  };
  const int64_t count = std::ssize(best);
  for (int64_t token = 0; token < count; ++token) place(token, token);
  const auto offer = [&](int64_t first, int64_t last) {
    for (int64_t token = first; token < last; ++token) {
      if (logits[token] > best.back().log_probability) place(token, count - 1);
    }
  };
  // No token can be among the best that is below the least of `count` runs' largest logits.
  float floor = INFINITY;
  for (int64_t run = 0; run < count; ++run)
    floor = std::min(floor, largest(logits + size * run / count, size * (run + 1) / count - size * run / count));
  int64_t first = count;
  for (; first + 4 * width <= size; first += 4 * width) {
    const Vector highest =
        hn::Max(hn::Max(Whole{first}.load(logits), Whole{first + width}.load(logits)),
                hn::Max(Whole{first + 2 * width}.load(logits), Whole{first + 3 * width}.load(logits)));
    if (!hn::AllFalse(Floats(), highest >= splat(floor))) offer(first, first + 4 * width);
  }
  offer(first, size);

  const float log_total = normalizes ? log_sum_exp(logits, size, best.front().log_probability) : 0;
  for (Candidate& candidate : best) candidate.log_probability -= log_total;
}

}  // namespace

void cached_attention(Threads& threads, const CachedAttentionArgs& args) {
  const int64_t work_each = args.keys.longest * args.q.cols / args.heads;
  threads.share_ranges(args.q.rows * args.heads, work_each, [&](Range range) HWY_ATTR {
    float* scores = threads.scratch(range.part, args.heads * args.keys.longest);
    std::vector<int64_t> starts;
    std::vector<int64_t> next;
    list_keys(args, range.first / args.heads, next);
    for (int64_t query = range.first / args.heads; query * args.heads < range.last; ++query) {
      const Range heads{.first = std::max<int64_t>(range.first - query * args.heads, 0),
                        .last = std::min(range.last - query * args.heads, args.heads)};
      starts.swap(next);
      const int64_t keys = std::ssize(starts);
      list_keys(args, std::min(query + 1, args.q.rows - 1), next);
      starts.insert(starts.end(), next.begin(), next.begin() + std::min<int64_t>(4, std::ssize(next)));
      attend(args, query, heads, starts, keys, scores);
    }
  });
}

void top_tokens(Threads& threads, const TopTokensArgs& args) {
  threads.share_ranges(args.logits.rows, args.logits.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) {
      Candidate* best = row<Candidate>(args.candidates) + r * args.count;
      find_top(row(args.logits, r), args.logits.cols, {best, best + args.count}, args.normalizes);
    }
  });
}

void draw_tokens(Threads& threads, const DrawTokensArgs& args) {
  threads.share_ranges(args.logits.rows, args.logits.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) row<Candidate>(args.candidates)[r] = draw(args, r);
  });
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(cached_attention);
void cached_attention(Threads& threads, const CachedAttentionArgs& args) {
  HWY_DYNAMIC_DISPATCH(cached_attention)(threads, args);
}

HWY_EXPORT(draw_tokens);
void draw_tokens(Threads& threads, const DrawTokensArgs& args) { HWY_DYNAMIC_DISPATCH(draw_tokens)(threads, args); }

HWY_EXPORT(top_tokens);
void top_tokens(Threads& threads, const TopTokensArgs& args) { HWY_DYNAMIC_DISPATCH(top_tokens)(threads, args); }

}  // namespace flowtrain::gpu::cpu
#endif
