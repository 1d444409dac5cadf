#pragma once

// Defines the interface through which replicas sum their gradients, whether in host memory or with NCCL.

#include <stdexcept>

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
  /// Work that is queued after this sees the sums, which have the same bits on every device.
  virtual void finish() = 0;
  /// Throws if a sum has failed. Call it after waiting for the device, and before trusting what came.
  virtual void check() {}
  /// Ends all waits for the other devices. Any thread may call it.
  virtual void abandon() = 0;
};

}  // namespace flowtrain::gpu
