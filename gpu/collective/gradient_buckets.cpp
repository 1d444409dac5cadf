#include "gpu/collective/gradient_buckets.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace flowtrain::gpu {

Buckets::Buckets(const Parameters& parameters, std::unique_ptr<Exchange> exchange, int64_t least_bytes)
    : exchange_(std::move(exchange)) {
  const Tensor& all = parameters.gradients();
  int64_t end = parameters.matrices_end();
  int count = 0;
  for (const Parameter& each : std::views::reverse(parameters.all())) {
    if (each.kind != Parameter::Kind::matrix) continue;
    ++count;
    if (each.offset > 0 && (end - each.offset) * size_of(all.type) < least_bytes) continue;
    buckets_.push_back({each.offset, all.col_range(each.offset, end - each.offset), std::exchange(count, 0)});
    end = each.offset;
  }
  end = parameters.matrices_end();
  if (end < all.cols) buckets_.push_back({end, all.col_range(end, all.cols - end), -1});
}

void Buckets::complete(const Parameter& parameter) {
  if (parameter.kind != Parameter::Kind::matrix) return;
  ++std::ranges::find_if(buckets_, [&](const Bucket& bucket) { return bucket.offset <= parameter.offset; })->completed;
  while (started_ < buckets_.size() && buckets_[started_].completed == buckets_[started_].parameters)
    exchange_->start(buckets_[started_++].gradient);
}

void Buckets::finish(const Tensor& totals) {
  while (started_ < buckets_.size()) exchange_->start(buckets_[started_++].gradient);
  exchange_->start(totals);
  exchange_->finish();
  started_ = 0;
  for (Bucket& bucket : buckets_) bucket.completed = 0;
}

}  // namespace flowtrain::gpu
