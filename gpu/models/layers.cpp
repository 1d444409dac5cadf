#include "gpu/models/layers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace flowtrain::gpu {
namespace {

AttentionOptions attention_options(const ModelConfig& config, size_t layer, bool causal) {
  return {.heads = config.heads,
          .kv_heads = config.kv_heads,
          .causal = causal,
          .dropout = config.attention_dropout,
          .layer = layer};
}

AttentionOptions between(AttentionOptions options, const Sequences& queries, const Sequences& keys,
                         const KeyCache* cache) {
  options.queries = queries;
  options.keys = keys;
  options.cache = cache;
  return options;
}

Parameter* bias_if(bool wanted, const Scope& scope, int64_t size) { return wanted ? &scope.bias(size) : nullptr; }

}  // namespace

Linear::Linear(const Scope& scope, int64_t in, int64_t out)
    : weight_(scope.weight(out, in)), bias_(bias_if(scope.config.bias, scope, out)) {}

Value Linear::forward(Tape& tape, Value x, Activation activation) const {
  return linear(tape, x, weight_, bias_, activation);
}

Norm::Norm(const Scope& scope)
    : gain_(scope.parameters.gain(scope.prefix + "weight", scope.config.dim)),
      bias_(bias_if(scope.config.norm_kind == ModelConfig::NormKind::layer, scope, scope.config.dim)),
      epsilon_(scope.config.norm_epsilon) {}

Normed Norm::forward(Tape& tape, const Sum& sum) const { return add_norm(tape, sum, gain_, bias_, epsilon_); }

Residual::Residual(Tape& tape, const ModelConfig& config, Value embedded)
    : tape_(tape),
      pre_norm_(config.norm == ModelConfig::Norm::pre),
      stream_{.x = embedded, .dropout = tape.dropout_rate(config.dropout)} {
  if (!pre_norm_) stream_.base = dropout_add(tape_, stream_);
}

Value Residual::enter(const Norm& norm) {
  if (!pre_norm_) return stream_.base;
  const Normed result = norm.forward(tape_, stream_);
  stream_.base = result.sum;
  return result.normed;
}

void Residual::leave(Value output, const Norm& norm) {
  stream_.x = output;
  if (!pre_norm_) stream_.base = norm.forward(tape_, stream_).normed;
}

Value Residual::finish(const Norm* final_norm) { return final_norm != nullptr ? enter(*final_norm) : stream_.base; }

std::vector<float> rotary_frequencies(const ModelConfig& config) {
  if (config.positions != ModelConfig::Positions::rotary) return {};
  const RotaryScaling& scaling = config.rotary_scaling;
  std::vector<float> frequencies;
  for (int64_t channel = 0; channel < config.head_dim(); channel += 2) {
    double frequency = std::pow(config.rotary_base, -static_cast<double>(channel) / config.head_dim());
    if (scaling.factor != 1) {
      const double turns = frequency * scaling.original_length / (2 * std::numbers::pi);
      const double kept = (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
      frequency = std::lerp(frequency / scaling.factor, frequency, std::clamp(kept, 0.0, 1.0));
    }
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

SelfAttention::SelfAttention(const Scope& scope, size_t layer, bool causal)
    : query_and_key_dim_(scope.config.dim + scope.config.kv_dim()),
      options_(attention_options(scope.config, layer, causal)),
      norm_(scope / "norm"),
      qkv_(scope / "qkv", scope.config.dim, scope.config.dim + 2 * scope.config.kv_dim()),
      out_(scope / "out", scope.config.dim, scope.config.dim) {}

void SelfAttention::forward(Tape& tape, Residual& x, const Context& context) const {
  const Tokens& tokens = context.tokens;
  Value qkv = qkv_.forward(tape, x.enter(norm_));  // [tokens, dim + 2 * kv_dim]
  if (context.frequencies) rotate(tape, qkv, query_and_key_dim_, tokens.positions, context.frequencies);
  Value mixed = attention(tape, qkv, qkv, between(options_, tokens.sequences, tokens.sequences, context.cache));
  x.leave(out_.forward(tape, mixed), norm_);
}

CrossAttention::CrossAttention(const Scope& scope, size_t layer)
    : options_(attention_options(scope.config, layer, false)),
      norm_(scope / "norm"),
      q_(scope / "q", scope.config.dim, scope.config.dim),
      kv_(scope / "kv", scope.config.dim, 2 * scope.config.kv_dim()),
      out_(scope / "out", scope.config.dim, scope.config.dim) {}

void CrossAttention::forward(Tape& tape, Residual& x, const Sequences& sequences, const Memory& source) const {
  Value q = q_.forward(tape, x.enter(norm_));                                        // [target tokens, dim]
  Value kv = source.states != nullptr ? kv_.forward(tape, source.states) : nullptr;  // [source tokens, 2 * kv_dim]
  Value mixed = attention(tape, q, kv, between(options_, sequences, source.sequences, source.cache));
  x.leave(out_.forward(tape, mixed), norm_);
}

FeedForward::FeedForward(const Scope& scope)
    : activation_(scope.config.activation),
      norm_(scope / "norm"),
      up_(scope / "up", scope.config.dim, (activation_ == Activation::swiglu ? 2 : 1) * scope.config.ffn),
      down_(scope / "down", scope.config.ffn, scope.config.dim) {}

void FeedForward::forward(Tape& tape, Residual& x) const {
  Value hidden = up_.forward(tape, x.enter(norm_), activation_);  // [tokens, ffn]
  x.leave(down_.forward(tape, hidden), norm_);
}

}  // namespace flowtrain::gpu
