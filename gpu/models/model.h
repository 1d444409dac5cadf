#pragma once

// Defines the interface that every model implements, the input of one pass, and the functions that make each kind of
// model.

#include <memory>
#include <optional>

#include "gpu/models/config.h"
#include "gpu/ops/recurrent.h"

namespace flowtrain::gpu {

/// What one pass reads, and where it must predict the next token.
struct Pass {
  Tokens source;  ///< Left out for a language model, and in a search after its first pass.
  Tokens input;
  Tensor rows;  ///< i32 [1, any]: the tokens of `input` to predict from. Left out for all of them.
  /// In a search, the decoder's own keys and those of the source.
  const KeyCache* cache = nullptr;
  const KeyCache* source_cache = nullptr;
  /// The tokens to predict, in a pass that scores. ELMo's forward targets are followed by its backward ones.
  std::vector<int32_t> targets;
  std::optional<Alignment> alignment;  ///< For a translation model, outside a search.

  // For a recurrent model.
  Timeline timeline;
  /// The state of each layer in each direction. Empty if the timeline names no slot.
  std::span<const RecurrentState> states;

  // Only ELMo uses these fields. The ids in its `input` and `backward_input` are indices into `words`.
  PackedTokens words;  ///< The characters of each word.
  Tokens backward_input;
};

/// The states from which a model predicts tokens, and the layer that makes logits of them.
struct Head {
  Value states = nullptr;       ///< [predicted tokens, any]
  Parameter* weight = nullptr;  ///< [vocabulary, any]
  Parameter* bias = nullptr;    ///< Optional.
};

/// A network's forward pass. Its parameters belong to the `Parameters` that it was made with.
class Model {
 public:
  virtual ~Model() = default;

  /// Runs the model as far as its head, or one head for each of its directions. An Objective makes a loss of them.
  virtual std::vector<Head> forward(Tape& tape, const Pass& pass) const = 0;
  /// Returns the logits of the next token, as `logits` gives them. Not for use in training.
  Tensor predict(Tape& tape, const Pass& pass, const Shortlists& shortlists = {}) const;
  /// For each of ELMo's directions, returns the words' vectors and then each layer's output. Other models return
  /// nothing. Not for use in training.
  virtual std::vector<Value> layer_outputs(Tape& /*tape*/, const Pass& /*pass*/) const { return {}; }
};

struct Scope;
std::unique_ptr<Model> make_transformer(const Scope& scope);
std::unique_ptr<Model> make_recurrent_model(const Scope& scope);
std::unique_ptr<Model> make_elmo(const Scope& scope);

/// Declares the model's parameters, and leaves allocating them to the caller.
std::unique_ptr<Model> make_model(const ModelConfig& config, Parameters& parameters);

}  // namespace flowtrain::gpu
