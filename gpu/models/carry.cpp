#include "gpu/models/carry.h"

#include <fmt/core.h>

#include <algorithm>

#include "gpu/floats.h"

namespace flowtrain::gpu {

std::vector<RecurrentState> take_states(Arena& arena, DType type, const ModelConfig& config, int64_t slots) {
  std::vector<RecurrentState> states(config.directions() * config.layers);
  for (RecurrentState& state : states) {
    state.hidden = arena.take(type, slots, config.hidden_dim());
    if (config.kind != ModelConfig::Kind::gru) state.cell = arena.take(DType::f32, slots, config.dim);
  }
  return states;
}

std::span<const RecurrentState> Carry::states(int64_t lanes) {
  if (!states_.empty() && states_.front().hidden.rows == lanes) return states_;
  states_.clear();
  memory_.clear();
  states_ = take_states(memory_, backend_.compute_type(), config_, lanes);
  for (const auto& [name, tensor] : named()) backend_.zero(tensor);
  return states_;
}

std::vector<std::pair<std::string, Tensor>> Carry::named() const {
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (size_t index = 0; index < states_.size(); ++index) {
    tensors.emplace_back(fmt::format("{}{}.hidden", prefix, index), states_[index].hidden);
    if (states_[index].cell) tensors.emplace_back(fmt::format("{}{}.cell", prefix, index), states_[index].cell);
  }
  return tensors;
}

std::vector<HostTensor> Carry::save() const {
  std::vector<HostTensor> saved;
  for (const auto& [name, tensor] : named())
    saved.push_back({name, {tensor.rows, tensor.cols}, download_floats(backend_, tensor)});
  return saved;
}

void Carry::restore(const std::vector<HostTensor>& tensors) {
  const auto first =
      std::ranges::find_if(tensors, [](const HostTensor& tensor) { return tensor.name.starts_with(prefix); });
  if (first == tensors.end()) return;
  states(first->shape.at(0));
  for (const auto& [name, tensor] : named()) {
    upload_floats(backend_, tensor, find_tensor(tensors, name, {tensor.rows, tensor.cols}).values);
  }
}

}  // namespace flowtrain::gpu
