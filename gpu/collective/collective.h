#pragma once

// Defines the interface through which replicas sum their gradients, whether in host memory or with NCCL.

#include <stdexcept>

#include "gpu/segment.h"
#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// Thrown from a wait for another device, which has failed. Its failure is the one to report.
class Abandoned : public std::runtime_error {
 public:
  Abandoned() : std::runtime_error("another device has failed") {}
};

/// One device's end of the sums over all devices of a run. Each must make the same calls, on a thread of its own.
class Collective {
 public:
  Collective() = default;
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  /// Begins to replace a row of f32 or f64, as the queued work leaves it, by its sum. Nothing may use it until
  /// `finish`.
  virtual void start(const Tensor& values) = 0;
  /// Begins a sum of a row of f32, as `start` does, but each device gets only the part that it owns. The rest of its
  /// row keeps its values, or holds partial sums. If all own it, they must divide it evenly, and it may be no longer
  /// than a shared `Segment`.
  virtual void start_reduce(const Tensor& values, Owner owner) = 0;
  /// Begins to fill in a row of f32 or bf16, each part from the device that owns it.
  virtual void start_gather(const Tensor& values, Owner owner) = 0;
  /// Work that is queued after this sees the results, which have the same bits on every device that gets them.
  virtual void finish() = 0;
  /// Throws if a sum has failed. Call it after waiting for the device, and before trusting what came.
  virtual void check() {}
  /// Ends all waits for the other devices. Any thread may call it.
  virtual void abandon() = 0;
};

}  // namespace flowtrain::gpu
