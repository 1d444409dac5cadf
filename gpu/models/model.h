#pragma once

#include <memory>

#include "gpu/models/config.h"
#include "gpu/ops/recurrent.h"

namespace flowtrain::gpu {

class Negatives;

/// What one pass reads, and where it must predict the next token.
struct Pass {
  Tokens source;  ///< Left out for a language model, and in a search after its first pass.
  Tokens input;
  Tensor rows;  ///< i32 [1, any]: the tokens of `input` to predict from. Left out for all of them.
  /// In a search, the decoder's own keys and those of the source.
  const KeyCache* cache = nullptr;
  const KeyCache* source_cache = nullptr;
  std::vector<int32_t> targets;  ///< When it scores. ELMo's forward targets are followed by its backward ones.

  // For a recurrent model.
  Timeline timeline;
  std::span<const RecurrentState> states;  ///< For each direction's layers. Empty if the timeline names no slot.

  // For ELMo, whose inputs number these words.
  PackedTokens words;  ///< In characters.
  Tokens backward_input;
  const Negatives* negatives = nullptr;  ///< None for the whole softmax.
};

/// A network's forward pass. Its parameters belong to the `Parameters` that it was made with.
class Model {
 public:
  virtual ~Model() = default;

  virtual void score(Tape& tape, const Pass& pass, const Loss& loss) const = 0;
  /// f32 [rows, vocabulary]. Not in training.
  virtual Tensor predict(Tape& tape, const Pass& pass) const = 0;
  /// ELMo's: for each direction, the words' vectors and then each layer's output. Not in training.
  virtual std::vector<Value> layer_outputs(Tape& /*tape*/, const Pass& /*pass*/) const { return {}; }
};

struct Scope;
std::unique_ptr<Model> make_transformer(const Scope& scope);
std::unique_ptr<Model> make_recurrent_model(const Scope& scope);
std::unique_ptr<Model> make_elmo(const Scope& scope);

/// Declares the model's parameters, and leaves allocating them to the caller.
std::unique_ptr<Model> make_model(const ModelConfig& config, Parameters& parameters);

}  // namespace flowtrain::gpu
