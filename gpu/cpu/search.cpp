// The kernels that only a search runs: attention over a cache, and the likeliest tokens.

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
  for_vectors(size, [&](auto lanes)
                        FLOWTRAIN_VECTORS { highest = hn::Max(highest, lanes.within(lanes.load(values), highest)); });
  return max_of(highest);
}

/// Turns dot products into the softmax of `scale` times them.
void softmax(float* scores, int64_t size, float scale) {
  const Vector top = splat(largest(scores, size));
  Vector total = zeros();
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS {
    const Vector weight = lanes.within(exp((lanes.load(scores) - top) * splat(scale)), zeros());
    lanes.store(weight, scores);
    total += weight;
  });
  const Vector inverse = splat(1 / sum_of(total));
  for_vectors(size, [&](auto lanes) FLOWTRAIN_VECTORS { lanes.store(lanes.load(scores) * inverse, scores); });
}

/// Some heads of one query. The cache is too large to stay near the processor, so each of its rows is read in one go.
void attend(const CachedAttentionArgs& args, int64_t query, Range heads, float* scores) {
  const int64_t dim = args.q.cols / args.heads;
  const int64_t group = args.q.cols / args.k.cols;
  const int32_t* run = row<int32_t>(args.keys.runs) + 2 * query;
  const int64_t keys = run[1] + args.keys.listed.cols;
  // Calls `body(the head's column in q, its part of the key's row in `cache`, its score)`.
  const auto for_pairs = [&](const Tensor& cache, const auto& body) FLOWTRAIN_VECTORS {
    const int64_t first_column = heads.first / group * dim;
    const int64_t first_member = heads.first % group;
    for (int64_t key = 0; key < keys; ++key) {
      const int64_t slot = key < run[1] ? run[0] + key : row<int32_t>(args.keys.listed, query)[key - run[1]];
      const float* cached = row(cache, slot) + first_column;
      for (int64_t head = heads.first, member = first_member; head < heads.last; ++head) {
        body(head * dim, cached, scores[head * keys + key]);
        if (++member < group) continue;
        member = 0;
        cached += dim;
      }
    }
  };

  const float* q = row(args.q, query);
  for_pairs(args.k, [&](int64_t column, const float* k, float& score) FLOWTRAIN_VECTORS {
    Vector sum = zeros();
    for_vectors(dim,
                [&](auto lanes) FLOWTRAIN_VECTORS { sum = hn::MulAdd(lanes.load(q + column), lanes.load(k), sum); });
    score = sum_of(sum);
  });
  for (int64_t head = heads.first; head < heads.last; ++head) {
    softmax(scores + head * keys, keys, 1 / std::sqrt(static_cast<float>(dim)));
  }
  float* out = row(args.out, query);
  std::fill(out + heads.first * dim, out + heads.last * dim, 0.0F);
  for_pairs(args.v, [&](int64_t column, const float* v, float score) FLOWTRAIN_VECTORS {
    for_vectors(dim, [&](auto lanes) FLOWTRAIN_VECTORS {
      lanes.store(hn::MulAdd(splat(score), lanes.load(v), lanes.load(out + column)), out + column);
    });
  });
}

void find_top(const float* logits, int64_t size, std::span<Candidate> best) {
  // Until the end, `best` holds logits. `place` drops what is at `at`.
  const auto place = [&](int64_t token, int64_t at) {
    for (; at > 0 && best[at - 1].log_probability < logits[token]; --at) best[at] = best[at - 1];
    best[at] = {static_cast<int32_t>(token), logits[token]};
  };
  const int64_t count = std::ssize(best);
  for (int64_t token = 0; token < count; ++token) place(token, token);
  for (int64_t first = count; first < size; first += width) {
    const bool whole = first + width <= size;
    if (whole && hn::AllFalse(Floats(), Whole{first}.load(logits) > splat(best.back().log_probability))) continue;
    for (int64_t token = first; token < std::min(first + width, size); ++token) {
      if (logits[token] > best.back().log_probability) place(token, count - 1);
    }
  }

  const float top = best.front().log_probability;
  Vector total = zeros();
  for_vectors(size, [&](auto lanes)
                        FLOWTRAIN_VECTORS { total += lanes.within(exp(lanes.load(logits) - splat(top)), zeros()); });
  const float log_total = std::log(sum_of(total));
  for (Candidate& candidate : best) candidate.log_probability = candidate.log_probability - top - log_total;
}

}  // namespace

void cached_attention(Threads& threads, const CachedAttentionArgs& args) {
  const int64_t work_each = args.keys.longest * args.q.cols / args.heads;
  threads.for_ranges(args.q.rows * args.heads, work_each, [&](Range range) HWY_ATTR {
    float* scores = threads.scratch(range.part, args.heads * args.keys.longest);
    for (int64_t query = range.first / args.heads; query * args.heads < range.last; ++query) {
      const Range heads{.first = std::max<int64_t>(range.first - query * args.heads, 0),
                        .last = std::min(range.last - query * args.heads, args.heads)};
      attend(args, query, heads, scores);
    }
  });
}

void top_tokens(Threads& threads, const TopTokensArgs& args) {
  threads.for_ranges(args.logits.rows, args.logits.cols, [&](Range range) HWY_ATTR {
    for (int64_t r = range.first; r < range.last; ++r) {
      Candidate* best = row<Candidate>(args.candidates) + r * args.count;
      find_top(row(args.logits, r), args.logits.cols, {best, best + args.count});
    }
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

HWY_EXPORT(top_tokens);
void top_tokens(Threads& threads, const TopTokensArgs& args) { HWY_DYNAMIC_DISPATCH(top_tokens)(threads, args); }

}  // namespace flowtrain::gpu::cpu
#endif
