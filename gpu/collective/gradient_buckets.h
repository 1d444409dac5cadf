#pragma once

// Lets the sum of the gradient over devices overlap the backward pass.

#include "gpu/collective/collective.h"
#include "gpu/tape/parameters.h"

namespace flowtrain::gpu {

/// Hands the gradient to a collective in fixed pieces and a fixed order, each as soon as it is complete. The last
/// matrices come first, as they do in a backward pass, and the vectors last. With sharded state, each device gets only
/// the sums of what it owns.
class GradientBuckets {
 public:
  static constexpr int64_t usual_bytes = 25 << 20;

  /// The parameters must be allocated, and outlive it.
  GradientBuckets(const Parameters& parameters, std::unique_ptr<Collective> collective, int64_t least_bytes);

  /// Notes that nothing more will be added to this parameter's gradient in this step, and starts to sum the buckets
  /// that are then ready.
  void complete(const Parameter& parameter);
  /// Sums what is left of the gradient, and the totals.
  void finish(const Tensor& totals);

  Collective& collective() const { return *collective_; }

 private:
  struct Bucket {
    Span span;
    int parameters = 0;
    int completed = 0;
  };

  void start_next();

  const Parameters& parameters_;
  std::unique_ptr<Collective> collective_;
  std::vector<Bucket> buckets_;
  size_t started_ = 0;
};

}  // namespace flowtrain::gpu
