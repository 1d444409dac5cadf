#pragma once

#include <memory>

#include "gpu/models/config.h"
#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// What one pass reads, and where it must predict the next token.
struct Pass {
  Tokens source;  ///< Left out for a language model, and in a search after its first pass.
  Tokens input;
  Tensor rows;  ///< i32 [1, any]: the tokens of `input` to predict from. Left out for all of them.
  /// In a search, the decoder's own keys and those of the source.
  const KeyCache* cache = nullptr;
  const KeyCache* source_cache = nullptr;
};

/// A network's forward pass. Its parameters belong to the `Parameters` that it was made with.
class Model {
 public:
  virtual ~Model() = default;

  virtual void score(Step& step, const Pass& pass, const Loss& loss) const = 0;
  /// f32 [rows, vocabulary]. Not in training.
  virtual Tensor predict(Step& step, const Pass& pass) const = 0;
};

/// Declares the model's parameters, and leaves allocating them to the caller.
std::unique_ptr<Model> make_model(const ModelConfig& config, Parameters& parameters);

}  // namespace flowtrain::gpu
