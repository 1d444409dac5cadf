#pragma once

#include "gpu/backend.h"
#include "gpu/host_tensor.h"
#include "gpu/optim/config.h"
#include "gpu/parameters.h"

namespace flowtrain::gpu {

/// Clips the gradient and updates the parameters, wholly on the device.
/// An update whose gradient is not finite changes nothing.
class Optimizer {
 public:
  /// `parameters` must be allocated.
  Optimizer(Backend& backend, Parameters& parameters, const OptimizerConfig& config);

  void update(double rate);
  /// The UpdateStatus of the last update.
  const Tensor& status() const { return status_.tensor(); }

  void save(Snapshot& snapshot) const;
  void restore(const Snapshot& snapshot);

 private:
  bool has_moments() const { return config_.kind != OptimizerConfig::Kind::sgd; }
  void update_range(int64_t first, int64_t count, double rate, double weight_decay);

  Backend& backend_;
  Parameters& parameters_;
  OptimizerConfig config_;
  Buffer status_;
  Buffer mean_;
  Buffer variance_;
};

}  // namespace flowtrain::gpu
