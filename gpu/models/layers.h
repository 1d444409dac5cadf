#pragma once

// Declares the layers that a Transformer is built from, and the `Scope` in which every model names its parameters.

#include <string>
#include <vector>

#include "gpu/models/config.h"
#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// Where a layer declares its parameters. Their names are those in `model.safetensors`.
struct Scope {
  Parameters& parameters;
  const ModelConfig& config;
  std::string prefix;

  Scope operator/(const std::string& name) const { return {parameters, config, prefix + name + "."}; }
  Parameter& weight(int64_t rows, int64_t cols) const { return parameters.matrix(prefix + "weight", rows, cols); }
  Parameter& bias(int64_t size, float first_value = 0) const {
    return parameters.bias(prefix + "bias", size, first_value);
  }
};

class Linear {
 public:
  /// Some consecutive rows of a fused matrix, which LoRA adapts apart from the others.
  struct Part {
    std::string name;
    int64_t rows = 0;
  };

  Linear(const Scope& scope, int64_t in, int64_t out);
  /// A matrix inside a Transformer's layer, named `name` within `sublayer`. The adapters go by their parts' names.
  Linear(const Scope& sublayer, const std::string& name, int64_t in, const std::vector<Part>& parts, bool bias);

  Value forward(Tape& tape, Value x, Activation activation = Activation::none) const;

 private:
  Parameter& weight_;
  Parameter* bias_;
  std::vector<Adapter> adapters_;
};

class Norm {
 public:
  explicit Norm(const Scope& scope);
  Normed forward(Tape& tape, const Sum& sum) const;

 private:
  Parameter& gain_;
  Parameter* bias_;  // An RMS norm has none.
  float epsilon_;
};

/// The stream that runs through a stack of sublayers, with its dropout and norms on either side of them.
/// It holds back each addition until the norm that follows it, so that the two are one op.
class Residual {
 public:
  Residual(Tape& tape, const ModelConfig& config, Value embedded);

  /// A sublayer's input.
  Value enter(const Norm& norm);
  /// Adds the sublayer's output to the stream.
  void leave(Value output, const Norm& norm);
  /// The stack's output. Only a pre-norm stack has a final norm.
  Value finish(const Norm* final_norm);
  /// Runs `layer` on the stream as one segment of the tape. `other` is null, or a further value that it reads.
  void run_segment(Value other, const std::function<void(Residual&)>& layer);
  /// Outside training, frees every result but the stream and `other`.
  void release_all_but(Value other) const { tape_.release_all_but({stream_.x, stream_.base, other}); }

 private:
  /// Adds the pending output to the stream, and applies the norm.
  Normed add_and_norm(const Norm& norm);

  Tape& tape_;
  bool pre_norm_;
  Sum stream_;  // Post-norm: `base` alone is the stream.
};

/// The rotary frequency of each pair of a head's channels; none for other positions.
std::vector<float> rotary_frequencies(const ModelConfig& config);

/// A sequence that others attend to.
struct Memory {
  Value states = nullptr;  ///< [tokens, dim]; null once the cache has their keys.
  Sequences sequences;
  const KeyCache* cache = nullptr;       ///< In a search.
  const Alignment* alignment = nullptr;  ///< What the last layer does with the weights of its first head, if anything.
};

/// What a stack's layers know of its tokens.
struct Context {
  Tokens tokens;
  Tensor frequencies;               ///< With rotary positions.
  const KeyCache* cache = nullptr;  ///< In a search.
};

class SelfAttention {
 public:
  SelfAttention(const Scope& scope, size_t layer, bool causal);
  void forward(Tape& tape, Residual& x, const Context& context) const;

 private:
  int64_t query_and_key_dim_;
  AttentionOptions options_;
  Norm norm_;
  Linear qkv_;
  Linear out_;
  Parameter* q_gain_ = nullptr;
  Parameter* k_gain_ = nullptr;
  float epsilon_;
};

/// The recurrence that takes the place of self-attention in a small decoder. To LoRA, the input's matrix is `v` and the
/// gate's is `k`.
class Ssru {
 public:
  Ssru(const Scope& scope, size_t layer);
  void forward(Tape& tape, Residual& x, const Context& context) const;

 private:
  size_t layer_;
  Norm norm_;
  Linear input_;
  Linear forget_;
};

class CrossAttention {
 public:
  CrossAttention(const Scope& scope, size_t layer);
  void forward(Tape& tape, Residual& x, const Sequences& sequences, const Memory& source) const;

 private:
  AttentionOptions options_;
  bool aligns_;
  Norm norm_;
  Linear q_;
  Linear kv_;
  Linear out_;
};

class FeedForward {
 public:
  explicit FeedForward(const Scope& scope);
  void forward(Tape& tape, Residual& x) const;

 private:
  Activation activation_;
  bool frozen_;
  Norm norm_;
  Linear up_;
  Linear down_;
};

}  // namespace flowtrain::gpu
