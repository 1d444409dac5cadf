#pragma once

// A segment is the unit in which devices divide a flat buffer, and in which collectives move it.

#include <algorithm>
#include <cstdint>

namespace flowtrain::gpu {

/// One device's place among all the devices of a run.
struct DevicePlace {
  int64_t index = 0;
  int64_t count = 1;
};

/// Consecutive elements of a flat buffer.
struct Span {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  /// The elements that both spans have. Its count is 0 if there are none.
  Span overlap(const Span& other) const {
    const int64_t start = std::max(first, other.first);
    return {start, std::max<int64_t>(0, std::min(end(), other.end()) - start)};
  }
};

/// Says which devices own a row of values: one of them, or each an equal part in order.
struct Owner {
  static constexpr int64_t all = -1;
  int64_t device = all;

  /// The part that the devices from `first_device` up to `end_device` own, of a row of `size` values.
  Span part(int64_t size, int64_t first_device, int64_t end_device, int64_t devices) const {
    if (device == all) return {size / devices * first_device, size / devices * (end_device - first_device)};
    return {device < first_device ? size : 0, device >= first_device && device < end_device ? size : 0};
  }
  Span part(int64_t size, const DevicePlace& place) const {
    return part(size, place.index, place.index + 1, place.count);
  }
};

struct Segment {
  Span span;
  Owner owner;

  /// The most elements of a segment that all devices share. With many devices, each must still get a useful part.
  static constexpr int64_t most_shared(int64_t devices) { return std::clamp<int64_t>(devices << 18, 1 << 23, 1 << 27); }
};

}  // namespace flowtrain::gpu
