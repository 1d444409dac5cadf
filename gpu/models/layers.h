#pragma once

#include <string>

#include "gpu/models/config.h"
#include "gpu/ops/ops.h"

namespace flowtrain::gpu {

/// Where a layer declares its parameters. Their names are those in `model.safetensors`.
struct Scope {
  Parameters& parameters;
  const ModelConfig& config;
  std::string prefix;

  Scope operator/(const std::string& name) const { return {parameters, config, prefix + name + "."}; }
};

class Linear {
 public:
  Linear(const Scope& scope, int64_t in, int64_t out);
  Value forward(Step& step, Value x, Activation activation = Activation::none) const;

 private:
  Parameter& weight_;
  Parameter& bias_;
};

class LayerNorm {
 public:
  explicit LayerNorm(const Scope& scope);
  Normed forward(Step& step, const Sum& sum) const;

 private:
  Parameter& gain_;
  Parameter& bias_;
};

/// The stream that runs through a stack of sublayers, with its dropout and norms on either side of them.
/// It holds back each addition until the norm that follows it, so that the two are one op.
class Residual {
 public:
  Residual(Step& step, const ModelConfig& config, Value embedded);

  /// A sublayer's input.
  Value enter(const LayerNorm& norm);
  /// Adds the sublayer's output to the stream.
  void leave(Value output, const LayerNorm& norm);
  /// The stack's output. Only a pre-norm stack has a final norm.
  Value finish(const LayerNorm* final_norm);

 private:
  Step& step_;
  bool pre_norm_;
  Sum stream_;  // Post-norm: `base` alone is the stream.
};

/// A sequence that others attend to.
struct Memory {
  Value states = nullptr;  ///< [tokens, dim]
  Sequences sequences;
};

class SelfAttention {
 public:
  SelfAttention(const Scope& scope, bool causal);
  void forward(Step& step, Residual& x, const Sequences& sequences) const;

 private:
  AttentionOptions options_;
  LayerNorm norm_;
  Linear qkv_;
  Linear out_;
};

class CrossAttention {
 public:
  explicit CrossAttention(const Scope& scope);
  void forward(Step& step, Residual& x, const Sequences& sequences, const Memory& source) const;

 private:
  AttentionOptions options_;
  LayerNorm norm_;
  Linear q_;
  Linear kv_;
  Linear out_;
};

class FeedForward {
 public:
  explicit FeedForward(const Scope& scope);
  void forward(Step& step, Residual& x) const;

 private:
  Activation activation_;
  LayerNorm norm_;
  Linear up_;
  Linear down_;
};

}  // namespace flowtrain::gpu
