#pragma once

#include "gpu/models/model.h"

namespace flowtrain::gpu {

/// A state for each of the model's recurrent layers, with any content.
std::vector<RecurrentState> take_states(Arena& arena, DType type, const ModelConfig& config, int64_t slots);

/// The recurrent state that goes from one batch of a stream to the next, with a row for each lane.
class Carry {
 public:
  /// Both must outlive it.
  Carry(Backend& backend, const ModelConfig& config)
      : backend_(backend), config_(config), memory_(backend, INT64_MAX) {}

  /// They are zeros when the number of lanes is new.
  std::span<const RecurrentState> states(int64_t lanes);

  /// Tensors of [lanes, any], whose names begin with `prefix`. None before the first batch.
  std::vector<HostTensor> save() const;
  /// Takes those among `tensors`, if there are any.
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
