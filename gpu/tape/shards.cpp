#include "gpu/tape/shards.h"

#include <numeric>
#include <stdexcept>
#include <utility>

namespace flowtrain::gpu {
namespace {

/// A device's part is a multiple of so many elements, which keeps the kernels' vector loads aligned.
constexpr int64_t shard_granule = 32;

/// Each whole span, from the costliest down, goes to the device that has the least work so far.
std::vector<int64_t> owners_of(const std::vector<Shards::Whole>& wholes, int64_t devices) {
  std::vector<size_t> order(wholes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return wholes[index].cost; });
  std::vector<int64_t> loads(devices);
  std::vector<int64_t> owners(wholes.size());
  for (const size_t index : order) {
    owners[index] = std::ranges::min_element(loads) - loads.begin();
    loads[owners[index]] += wholes[index].cost;
  }
  return owners;
}

}  // namespace

Shards::Shards(int64_t size, int64_t cut, const std::vector<Whole>& wholes, const DevicePlace& place) : place_(place) {
  const std::vector<int64_t> owners = owners_of(wholes, place.count);
  const auto fill_until = [&](int64_t end) {
    share_until(std::min(cut, end));
    share_until(end);
  };
  for (size_t index = 0; index < wholes.size(); ++index) {
    fill_until(wholes[index].span.first);
    segments_.push_back({wholes[index].span, {owners[index]}});
  }
  fill_until(size);

  for (const auto& [span, owner] : segments_) {
    const Span part = owner.part(span.count, place);
    if (part.count == 0) continue;
    if (own_.empty() || own_.back().end() != span.first + part.first) own_.push_back({span.first + part.first, 0});
    own_.back().count += part.count;
  }
}

void Shards::share_until(int64_t end) {
  const int64_t unit = shard_granule * place_.count;
  int64_t first = segments_.empty() ? 0 : segments_.back().span.end();
  while (end - first >= unit) {
    const int64_t count = std::min(end - first, Segment::most_shared(place_.count)) / unit * unit;
    segments_.push_back({{std::exchange(first, first + count), count}});
  }
  if (first < end) segments_.push_back({{first, end - first}, {remainders_++ % place_.count}});
}

Owner Shards::owner_at(int64_t element) const {
  return std::ranges::upper_bound(segments_, element, {}, [](const Segment& each) { return each.span.end(); })->owner;
}

PartialBuffer::PartialBuffer(Backend& backend, DType type, const std::vector<Span>& spans) {
  int64_t size = 0;
  for (const Span& span : spans) {
    if (!held_.empty() && held_.back().span.end() == span.first) {
      held_.back().span.count += span.count;
    } else {
      held_.push_back({span, round_up(size, shard_granule)});
    }
    size = held_.back().offset + held_.back().span.count;
  }
  memory_ = DeviceBuffer(backend, type, std::max<int64_t>(size, 1));
  tensor_ = memory_.tensor();
}

PartialBuffer::PartialBuffer(const Tensor& whole, const std::vector<Span>& spans) : tensor_(whole) {
  for (const Span& span : spans) held_.push_back({span, span.first});
}

Tensor PartialBuffer::at(const Span& span) const {
  Tensor found;
  for_each_held(span, [&](const Span& /*part*/, const Tensor& values) { found = values; });
  if (found.cols != span.count) throw std::logic_error("this device does not hold that part of the state");
  return found;
}

void PartialBuffer::for_each_held(const Span& wanted,
                                  const std::function<void(const Span&, const Tensor&)>& visit) const {
  auto held = std::ranges::upper_bound(held_, wanted.first, {}, [](const Held& each) { return each.span.end(); });
  for (; held != held_.end() && held->span.first < wanted.end(); ++held) {
    const Span part = held->span.overlap(wanted);
    visit(part, tensor_.slice(held->offset + part.first - held->span.first, 1, part.count));
  }
}

}  // namespace flowtrain::gpu
