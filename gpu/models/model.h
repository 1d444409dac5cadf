#pragma once

#include <memory>

#include "gpu/models/config.h"
#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// A network's forward pass. Its parameters belong to the `Parameters` that it was made with.
class Model {
 public:
  virtual ~Model() = default;

  /// Scores the token that follows each token of `input`. A language model ignores `source`.
  virtual void score(Step& step, const Tokens& source, const Tokens& input, const Loss& loss) const = 0;
};

/// Declares the model's parameters, and leaves allocating them to the caller.
std::unique_ptr<Model> make_model(const ModelConfig& config, Parameters& parameters);

}  // namespace flowtrain::gpu
