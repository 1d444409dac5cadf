#include "gpu/models/model.h"

#include "gpu/models/layers.h"

namespace flowtrain::gpu {

Tensor Model::predict(Tape& tape, const Pass& pass, const Shortlists& shortlists) const {
  const Head head = forward(tape, pass).front();
  return logits(tape, head.states, *head.weight, head.bias, shortlists);
}

std::unique_ptr<Model> make_model(const ModelConfig& config, Parameters& parameters) {
  const Scope scope{parameters, config, ""};
  if (config.traits().reads_spelling) return make_elmo(scope);
  return config.recurrent() ? make_recurrent_model(scope) : make_transformer(scope);
}

}  // namespace flowtrain::gpu
