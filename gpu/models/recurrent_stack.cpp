#include "gpu/models/recurrent_stack.h"

namespace flowtrain::gpu {

RecurrentStack::RecurrentStack(const Scope& scope, int64_t input_dim, int64_t direction)
    : config_(scope.config), first_state_(direction * config_.layers) {
  const bool is_gru = config_.kind == ModelConfig::Kind::gru;
  const int64_t gates = (is_gru ? 3 : 4) * config_.dim;
  const int64_t hidden = config_.hidden_dim();
  for (int64_t index = 0; index < config_.layers; ++index) {
    const Scope layer = scope / "layers" / std::to_string(index);
    layers_.push_back({.input = &(layer / "input").weight(gates, index == 0 ? input_dim : hidden),
                       .bias = &(layer / "input").bias(gates),
                       .recurrent = &(layer / "recurrent").weight(gates, hidden),
                       .recurrent_bias = is_gru ? &(layer / "recurrent").bias(gates) : nullptr,
                       .projection = !is_gru && config_.projection_dim != 0
                                         ? &(layer / "projection").weight(hidden, config_.dim)
                                         : nullptr});
  }
}

Value RecurrentStack::dropped(Tape& tape, Value x) const {
  const float rate = tape.dropout_rate(config_.dropout);
  return tape.training() && rate > 0 ? dropout_add(tape, {.x = x, .dropout = rate}) : x;
}

std::vector<Value> RecurrentStack::forward(Tape& tape, Value x, const Pass& pass) const {
  const LstmOptions options{config_.traits().reads_spelling ? 1.0F : 0.0F, config_.cell_clip, config_.projection_clip};
  std::vector<Value> outputs;
  for (const RecurrentWeights& layer : layers_) {
    const RecurrentState state = pass.states.empty() ? RecurrentState{} : pass.states[first_state_ + outputs.size()];
    Value input = dropped(tape, x);
    x = config_.kind == ModelConfig::Kind::gru ? gru(tape, input, layer, pass.timeline, state)
                                               : lstm(tape, input, layer, pass.timeline, state, options);
    if (config_.skip_connections && !outputs.empty()) x = dropout_add(tape, {.x = x, .base = input});
    outputs.push_back(x);
  }
  return outputs;
}

}  // namespace flowtrain::gpu
