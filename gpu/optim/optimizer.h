#pragma once

// One class implements all the optimizers: Adam, AdamW, SGD, Adagrad and Muon.

#include <optional>

#include "gpu/backend.h"
#include "gpu/host_tensor.h"
#include "gpu/optim/config.h"
#include "gpu/optim/muon.h"
#include "gpu/tape/parameters.h"

namespace flowtrain::gpu {

/// Clips the gradient and updates the parameters and their average, wholly on the device.
/// An update whose gradient is not finite changes nothing.
class Optimizer {
 public:
  /// `parameters` must hold their first values.
  Optimizer(Backend& backend, Parameters& parameters, const OptimizerConfig& config);

  /// Shares Muon's work with the other devices, which must all have the same gradient at each `update`.
  void divide(Collective& collective, int64_t device, int64_t devices) {
    if (muon_) muon_->divide(collective, device, devices);
  }

  /// It may overwrite the gradient.
  void update(double rate);
  /// The UpdateStatus of the last update.
  const Tensor& status() const { return status_.tensor(); }

  /// The weights to evaluate and to export: the average where there is one, else the masters.
  const Tensor& result() const { return average_.tensor() ? average_.tensor() : parameters_.masters(); }
  /// Starts the average anew from the masters.
  void restart_average();

  /// A snapshot holds the weights as well as the optimizer's state, so `restore` sets both.
  Snapshot save() const;
  /// How many values a snapshot has.
  int64_t snapshot_values() const;
  void restore(const Snapshot& snapshot);

 private:
  /// A number for each weight, or for some of them, which a snapshot holds under this prefix.
  struct State {
    std::string prefix;
    DeviceBuffer values;
    Parameters::Places places;
  };

  /// A stretch of the flat buffers that one rule updates.
  struct Range {
    int64_t first = 0;
    int64_t count = 0;
    bool decays = false;
    bool by_muon = false;
    double rate_share = 1;    ///< What the step's rate is multiplied by.
    int64_t adaptive_at = 0;  ///< Where it begins among the weights that Muon does not take.
  };

  void plan_ranges();
  UpdateArgs arguments_for(const Range& range, double rate) const;
  void update_range(const Range& range, double rate);
  void update_by_muon(double rate);

  Backend& backend_;
  Parameters& parameters_;
  OptimizerConfig config_;
  DeviceBuffer status_;
  std::vector<Range> ranges_;
  std::vector<State> states_;
  DeviceBuffer average_;
  std::optional<Orthogonalizer> muon_;
};

}  // namespace flowtrain::gpu
