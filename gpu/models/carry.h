#pragma once

// Allocates the states of a model's recurrent layers, and keeps them between batches.

#include "gpu/models/model.h"

namespace flowtrain::gpu {

/// A state for each of the model's recurrent layers, with any content.
std::vector<RecurrentState> take_states(Arena& arena, DType type, const ModelConfig& config, int64_t slots);

/// The recurrent state that goes from one batch of a stream to the next, with a row for each lane.
class Carry {
 public:
  /// `backend` and `config` must outlive the Carry.
  Carry(Backend& backend, const ModelConfig& config)
      : backend_(backend), config_(config), memory_(backend, INT64_MAX) {}

  /// The state of each layer in each direction. All start again from zeros when the number of lanes changes.
  std::span<const RecurrentState> states(int64_t lanes);

  /// Downloads the states as tensors of [lanes, any], whose names begin with `prefix`. There are none before the first
  /// batch.
  std::vector<HostTensor> save() const;
  /// Loads the states that `save` gave from among `tensors`. Does nothing if no name there begins with `prefix`.
  void restore(const std::vector<HostTensor>& tensors);

  static constexpr std::string_view prefix = "carried.";

 private:
  std::vector<std::pair<std::string, Tensor>> named() const;

  Backend& backend_;
  const ModelConfig& config_;
  Arena memory_;
  std::vector<RecurrentState> states_;
};

}  // namespace flowtrain::gpu
