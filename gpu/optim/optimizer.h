#pragma once

// One class implements all the optimizers: Adam, AdamW, SGD, Adagrad and Muon.

#include <optional>

#include "gpu/backend.h"
#include "gpu/host_tensor.h"
#include "gpu/optim/config.h"
#include "gpu/optim/muon.h"
#include "gpu/tape/parameters.h"

namespace flowtrain::gpu {

/// A tensor of a checkpoint, and where devices keep it. It is the same for every device of a run.
struct StateTensor {
  enum class Of : std::uint8_t { masters, average, first_state, second_state };

  std::string name;
  std::vector<int64_t> shape;
  DType type = DType::f32;
  bool is_weight = false;  ///< It belongs among a snapshot's weights, and not among the optimizer's tensors.
  Of of = Of::masters;
  size_t parameter = 0;  ///< Its parameter's index among those that train.
};

/// Clips the gradient and updates the parameters and their average, wholly on the device. With sharded state, it does
/// so for the spans that this device owns. An update whose gradient is not finite changes nothing.
class Optimizer {
 public:
  /// `parameters` must hold their first values.
  Optimizer(Backend& backend, Parameters& parameters, const OptimizerConfig& config);

  /// From now on, works together with the other devices, which must each make the same calls to `update` and
  /// `choose_weights`. Sharded state needs this. `collective` must outlive those calls.
  void connect(Collective& collective, const DevicePlace& place);

  /// Each device must have the summed gradient of what it owns. It may overwrite the gradient.
  void update(double rate);
  /// The UpdateStatus of the last update.
  const Tensor& status() const { return status_.tensor(); }

  /// Has ops read the masters to train, or else the weights to evaluate: the average where there is one.
  void choose_weights(bool training);
  /// Starts the average anew from the masters.
  void restart_average();

  /// The tensors of a checkpoint, weights included.
  std::vector<StateTensor> tensors() const;
  /// Those tensors, with the names that they have in a snapshot that was made with or without `ema`.
  std::vector<StateTensor> tensors_in(const LazySnapshot& snapshot) const;
  /// Calls `take` with each part that this device holds of a span of a tensor's elements, and where the part begins.
  void read(const StateTensor& tensor, const Span& span,
            const std::function<void(int64_t first, std::span<const float> values)>& take) const;
  /// Sets whole rows of a tensor from the element `first` on, as far as this device holds them. Ops must be reading the
  /// masters.
  void write(const StateTensor& tensor, int64_t first, std::span<const float> values);
  int64_t updates() const;
  void set_updates(int64_t updates);

  /// Copies all the tensors to the host. The state must not be sharded.
  Snapshot save() const;
  /// How many values a snapshot has.
  int64_t snapshot_values() const;

 private:
  /// A stretch of the flat buffers that this device owns, and that one rule updates.
  struct Range {
    Span span;
    bool decays = false;
    bool by_muon = false;
    double rate_share = 1;  ///< What the step's rate is multiplied by.
  };

  void plan_ranges();
  void measure_gradient();
  UpdateArgs arguments_for(const Range& range, double rate) const;
  void update_range(const Range& range, double rate);
  void update_by_muon(double rate);
  /// Fills in the parts of a flat buffer that the other devices own.
  void gather(const Tensor& flat);
  const PartialBuffer& buffer_of(const StateTensor& tensor) const;

  Backend& backend_;
  Parameters& parameters_;
  OptimizerConfig config_;
  Collective* collective_ = nullptr;
  DeviceBuffer status_;
  DeviceBuffer squares_;
  std::vector<Range> ranges_;
  std::vector<PartialBuffer> states_;  // A number for each weight, or for those that Muon does not take.
  PartialBuffer average_;
  std::optional<Orthogonalizer> muon_;
};

}  // namespace flowtrain::gpu
