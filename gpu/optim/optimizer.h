#pragma once

// One class implements all the optimizers: Adam, AdamW, SGD and Adagrad.

#include "gpu/backend.h"
#include "gpu/host_tensor.h"
#include "gpu/optim/config.h"
#include "gpu/tape/parameters.h"

namespace flowtrain::gpu {

/// Clips the gradient and updates the parameters and their average, wholly on the device.
/// An update whose gradient is not finite changes nothing.
class Optimizer {
 public:
  /// `parameters` must hold their first values.
  Optimizer(Backend& backend, Parameters& parameters, const OptimizerConfig& config);

  void update(double rate);
  /// The UpdateStatus of the last update.
  const Tensor& status() const { return status_.tensor(); }

  /// The weights to evaluate and to export: the average where there is one, else the masters.
  const Tensor& result() const { return average_.tensor() ? average_.tensor() : parameters_.masters(); }
  /// Starts the average anew from the masters.
  void restart_average();

  /// A snapshot holds the weights as well as the optimizer's state, so `restore` sets both.
  Snapshot save() const;
  int64_t tensors_for_each_weight() const { return 1 + std::ssize(states_) + (average_.tensor() ? 1 : 0); }
  void restore(const Snapshot& snapshot);

 private:
  /// A number for each weight, which a snapshot holds under this prefix.
  struct State {
    std::string prefix;
    DeviceBuffer values;
  };

  void update_range(int64_t first, int64_t count, double rate, double weight_decay);

  Backend& backend_;
  Parameters& parameters_;
  OptimizerConfig config_;
  DeviceBuffer status_;
  std::vector<State> states_;
  DeviceBuffer average_;
};

}  // namespace flowtrain::gpu
