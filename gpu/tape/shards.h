#pragma once

// With sharded state, each device keeps only its part of the master weights and of the optimizer's state.

#include <functional>
#include <vector>

#include "gpu/backend.h"
#include "gpu/segment.h"

namespace flowtrain::gpu {

/// Divides a flat buffer among the devices of a run. Every device works out the same division.
class Shards {
 public:
  /// A span that one device must have whole, and the work that it brings.
  struct Whole {
    Span span;
    int64_t cost = 0;
  };

  Shards() = default;
  /// `wholes` must be in order. No segment lies on both sides of the element `cut`.
  Shards(int64_t size, int64_t cut, const std::vector<Whole>& wholes, const DevicePlace& place);

  const DevicePlace& place() const { return place_; }
  /// They cover the buffer, in order.
  const std::vector<Segment>& segments() const { return segments_; }
  /// What this device owns, in order. No two of the spans touch.
  const std::vector<Span>& own() const { return own_; }
  Owner owner_at(int64_t element) const;

 private:
  /// Divides the elements from the last segment's end up to `end` evenly.
  void share_until(int64_t end);

  DevicePlace place_;
  std::vector<Segment> segments_;
  std::vector<Span> own_;
  int64_t remainders_ = 0;
};

/// Some spans of a flat buffer, held close together on a device. Elements go by their places in the whole buffer.
class PartialBuffer {
 public:
  PartialBuffer() = default;
  /// Allocates zeros for `spans`, which must be in order.
  PartialBuffer(Backend& backend, DType type, const std::vector<Span>& spans);
  /// Stands for these spans of `whole`, which must outlive it.
  PartialBuffer(const Tensor& whole, const std::vector<Span>& spans);

  explicit operator bool() const { return static_cast<bool>(tensor_); }
  DType type() const { return tensor_.type; }
  /// The elements of `span`, which must lie within one of the spans that are held.
  Tensor at(const Span& span) const;
  /// Calls `visit` with each part of `wanted` that is held, in order.
  void for_each_held(const Span& wanted, const std::function<void(const Span&, const Tensor&)>& visit) const;

 private:
  struct Held {
    Span span;
    int64_t offset = 0;  ///< Where it begins in `tensor_`.
  };

  std::vector<Held> held_;
  DeviceBuffer memory_;
  Tensor tensor_;
};

}  // namespace flowtrain::gpu
