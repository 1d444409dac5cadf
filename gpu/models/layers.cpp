#include "gpu/models/layers.h"

namespace flowtrain::gpu {
namespace {

AttentionOptions between(AttentionOptions options, const Sequences& queries, const Sequences& keys) {
  options.queries = queries;
  options.keys = keys;
  return options;
}

}  // namespace

Linear::Linear(const Scope& scope, int64_t in, int64_t out)
    : weight_(scope.parameters.matrix(scope.prefix + "weight", out, in)),
      bias_(scope.parameters.bias(scope.prefix + "bias", out)) {}

Value Linear::forward(Step& step, Value x, Activation activation) const {
  return linear(step, x, weight_, bias_, activation);
}

LayerNorm::LayerNorm(const Scope& scope)
    : gain_(scope.parameters.gain(scope.prefix + "weight", scope.config.dim)),
      bias_(scope.parameters.bias(scope.prefix + "bias", scope.config.dim)) {}

Normed LayerNorm::forward(Step& step, const Sum& sum) const { return add_norm(step, sum, gain_, bias_); }

Residual::Residual(Step& step, const ModelConfig& config, Value embedded)
    : step_(step),
      pre_norm_(config.norm == ModelConfig::Norm::pre),
      stream_{.x = embedded, .dropout = step.dropout_rate(config.dropout)} {
  if (!pre_norm_) stream_.base = dropout_add(step_, stream_);
}

Value Residual::enter(const LayerNorm& norm) {
  if (!pre_norm_) return stream_.base;
  const Normed result = norm.forward(step_, stream_);
  stream_.base = result.sum;
  return result.normed;
}

void Residual::leave(Value output, const LayerNorm& norm) {
  stream_.x = output;
  if (!pre_norm_) stream_.base = norm.forward(step_, stream_).normed;
}

Value Residual::finish(const LayerNorm* final_norm) {
  return final_norm != nullptr ? enter(*final_norm) : stream_.base;
}

SelfAttention::SelfAttention(const Scope& scope, bool causal)
    : options_{.heads = scope.config.heads, .causal = causal, .dropout = scope.config.attention_dropout},
      norm_(scope / "norm"),
      qkv_(scope / "qkv", scope.config.dim, 3 * scope.config.dim),
      out_(scope / "out", scope.config.dim, scope.config.dim) {}

void SelfAttention::forward(Step& step, Residual& x, const Sequences& sequences) const {
  Value qkv = qkv_.forward(step, x.enter(norm_));  // [tokens, 3 * dim]
  Value mixed = attention(step, qkv, qkv, between(options_, sequences, sequences));
  x.leave(out_.forward(step, mixed), norm_);
}

CrossAttention::CrossAttention(const Scope& scope)
    : options_{.heads = scope.config.heads, .dropout = scope.config.attention_dropout},
      norm_(scope / "norm"),
      q_(scope / "q", scope.config.dim, scope.config.dim),
      kv_(scope / "kv", scope.config.dim, 2 * scope.config.dim),
      out_(scope / "out", scope.config.dim, scope.config.dim) {}

void CrossAttention::forward(Step& step, Residual& x, const Sequences& sequences, const Memory& source) const {
  Value q = q_.forward(step, x.enter(norm_));   // [target tokens, dim]
  Value kv = kv_.forward(step, source.states);  // [source tokens, 2 * dim]
  Value mixed = attention(step, q, kv, between(options_, sequences, source.sequences));
  x.leave(out_.forward(step, mixed), norm_);
}

FeedForward::FeedForward(const Scope& scope)
    : activation_(scope.config.activation),
      norm_(scope / "norm"),
      up_(scope / "up", scope.config.dim, scope.config.ffn),
      down_(scope / "down", scope.config.ffn, scope.config.dim) {}

void FeedForward::forward(Step& step, Residual& x) const {
  Value hidden = up_.forward(step, x.enter(norm_), activation_);  // [tokens, ffn]
  x.leave(down_.forward(step, hidden), norm_);
}

}  // namespace flowtrain::gpu
