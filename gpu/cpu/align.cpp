// The weights of the one head of attention that aligns, and the loss that guides them. A task is one sequence.

#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gpu/cpu/align.cpp"
#include <hwy/foreach_target.h>

#include "gpu/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flowtrain::gpu::cpu::HWY_NAMESPACE {
namespace {

/// One query, and the keys of its sequence.
struct AlignedRow {
  int64_t query;
  int64_t first_key;
  int64_t keys;
};

template <class Body>
void for_aligned_rows(Threads& threads, const AlignArgs& args, const Body& body) {
  const int64_t work_each = args.queries.longest * args.keys.longest * args.q.cols / 4;
  threads.for_ranges(args.queries.count(), work_each, [&](Range range) HWY_ATTR {
    const int32_t* queries = row<int32_t>(args.queries.offsets);
    const int32_t* keys = row<int32_t>(args.keys.offsets);
    for (int64_t sequence = range.first; sequence < range.last; ++sequence) {
      for (int64_t query = queries[sequence]; query < queries[sequence + 1]; ++query)
        body(AlignedRow{query, keys[sequence], keys[sequence + 1] - keys[sequence]});
    }
  });
}

void weigh_keys(const AlignArgs& args, const AlignedRow& at) {
  const float scale = 1 / std::sqrt(static_cast<float>(args.q.cols));
  const float* q = row(args.q, at.query);
  float* weights = row(args.weights, at.query);
  for (int64_t key = 0; key < at.keys; ++key) {
    const float* k = row(args.k, at.first_key + key);
    Vector sum = zeros();
    for_vectors(args.q.cols,
                [&](auto lanes) FLOWTRAIN_VECTORS { sum = hn::MulAdd(lanes.load(q), lanes.load(k), sum); });
    weights[key] = sum_of(sum) * scale;
  }
  const float top = *std::max_element(weights, weights + at.keys);
  float total = 0;
  for (int64_t key = 0; key < at.keys; ++key) total += weights[key] = std::exp(weights[key] - top);
  for (int64_t key = 0; key < args.weights.cols; ++key) weights[key] = key < at.keys ? weights[key] / total : 0;
}

void guide_row(const AlignBackwardArgs& args, const AlignedRow& at) {
  const AlignArgs& forward = args.forward;
  const int32_t* offsets = row<int32_t>(args.link_offsets) + at.query;
  const int32_t* const first = row<int32_t>(args.links) + offsets[0];
  const int32_t* const last = row<int32_t>(args.links) + offsets[1];
  float& loss = row(args.row_losses)[at.query] = 0;
  if (first == last) return;

  // A score's gradient is its weight times the sum of all links' pulls, less the pull of its own link.
  const float* weights = row(forward.weights, at.query);
  const float share = args.weight / static_cast<float>(last - first);
  const auto pull_of = [&](int64_t key) { return share * weights[key] / (weights[key] + AlignBackwardArgs::epsilon); };
  float pulls = 0;
  for (const int32_t* link = first; link != last; ++link) {
    loss -= share * std::log(weights[*link] + AlignBackwardArgs::epsilon);
    pulls += pull_of(*link);
  }
  const float scale = args.gradient_scale / std::sqrt(static_cast<float>(forward.q.cols));
  for (int64_t key = 0; key < at.keys; ++key) {
    const float own = std::find(first, last, key) != last ? pull_of(key) : 0;
    const Vector d_score = splat((weights[key] * pulls - own) * scale);
    for_vectors(forward.q.cols, [&](auto lanes) FLOWTRAIN_VECTORS {
      store_or_add(lanes, d_score * lanes.load(row(forward.k, at.first_key + key)), row(args.d_q, at.query), true);
      store_or_add(lanes, d_score * lanes.load(row(forward.q, at.query)), row(args.d_k, at.first_key + key), true);
    });
  }
}

}  // namespace

void align(Threads& threads, const AlignArgs& args) {
  for_aligned_rows(threads, args, [&](const AlignedRow& at) HWY_ATTR { weigh_keys(args, at); });
}

void align_backward(Threads& threads, const AlignBackwardArgs& args) {
  for_aligned_rows(threads, args.forward, [&](const AlignedRow& at) HWY_ATTR { guide_row(args, at); });
  const float* losses = row(args.row_losses);
  row<LossTotals>(args.totals)->loss += std::accumulate(losses, losses + args.row_losses.cols, 0.0);
}

}  // namespace flowtrain::gpu::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flowtrain::gpu::cpu {

HWY_EXPORT(align);
void align(Threads& threads, const AlignArgs& args) { HWY_DYNAMIC_DISPATCH(align)(threads, args); }

HWY_EXPORT(align_backward);
void align_backward(Threads& threads, const AlignBackwardArgs& args) {
  HWY_DYNAMIC_DISPATCH(align_backward)(threads, args);
}

}  // namespace flowtrain::gpu::cpu
#endif
