#include "gpu/collective/gradient_buckets.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace flowtrain::gpu {

GradientBuckets::GradientBuckets(const Parameters& parameters, std::unique_ptr<Collective> collective,
                                 int64_t least_bytes)
    : parameters_(parameters), collective_(std::move(collective)) {
  const Tensor& all = parameters.gradients();
  int64_t end = parameters.matrices_end();
  int count = 0;
  for (const Parameter* trained : std::views::reverse(parameters.trained())) {
    const Parameter& each = *trained;
    if (each.kind != Parameter::Kind::matrix) continue;
    ++count;
    if (each.offset > 0 && (end - each.offset) * size_of(all.type) < least_bytes) continue;
    buckets_.push_back({{each.offset, end - each.offset}, std::exchange(count, 0)});
    end = each.offset;
  }
  end = parameters.matrices_end();
  if (end < all.cols) buckets_.push_back({{end, all.cols - end}, -1});
}

void GradientBuckets::complete(const Parameter& parameter) {
  if (parameter.kind != Parameter::Kind::matrix) return;
  ++std::ranges::find_if(buckets_, [&](const Bucket& bucket) {
      return bucket.span.first <= parameter.offset;
    })->completed;
  while (started_ < buckets_.size() && buckets_[started_].completed == buckets_[started_].parameters) start_next();
}

void GradientBuckets::start_next() {
  const Span bucket = buckets_[started_++].span;
  const Tensor& all = parameters_.gradients();
  if (!parameters_.sharded()) return collective_->start(all.col_range(bucket.first, bucket.count));
  // The rest of a segment that begins in this bucket lies in buckets that have already started.
  for (const auto& [span, owner] : parameters_.shards().segments()) {
    if (span.first >= bucket.first && span.first < bucket.end())
      collective_->start_reduce(all.col_range(span.first, span.count), owner);
  }
}

void GradientBuckets::finish(const Tensor& totals) {
  while (started_ < buckets_.size()) start_next();
  collective_->start(totals);
  collective_->finish();
  started_ = 0;
  for (Bucket& bucket : buckets_) bucket.completed = 0;
}

}  // namespace flowtrain::gpu
