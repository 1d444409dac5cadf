#pragma once

// Gives the logits of a saved model, for the tests and the comparisons with other tools.

#include "gpu/cpu/cpu_backend.h"
#include "gpu/models/model.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain {

/// The logits after each of the ids, on the CPU: [ids, vocabulary].
inline std::vector<float> logits_of(const SavedModel& saved, const std::vector<int32_t>& ids) {
  const auto backend = gpu::make_cpu_backend(1);
  gpu::Parameters parameters;
  const auto model = gpu::make_model(saved.config, parameters);
  parameters.allocate(*backend);
  parameters.load(gpu::load_all(saved.weights));

  gpu::PackedTokens input;
  input.add(ids);
  gpu::Arena arena(*backend);
  gpu::Tape tape(*backend, arena, {});
  const gpu::Tensor logits = model->predict(tape, {.input = gpu::upload_tokens(tape, input.ids, input, {0, 1})});
  std::vector<float> values(logits.rows * logits.cols);
  backend->download(values.data(), logits);
  return values;
}

}  // namespace flowtrain
