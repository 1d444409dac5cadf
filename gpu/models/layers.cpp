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

int64_t rows_of(const std::vector<Linear::Part>& parts) {
  int64_t rows = 0;
  for (const Linear::Part& part : parts) rows += part.rows;
  return rows;
}

std::vector<Linear::Part> qkv_parts(const ModelConfig& config) {
  if (config.adapts_qkv_whole()) return {{"qkv", config.q_dim() + 2 * config.kv_dim()}};
  return {{"q", config.q_dim()}, {"k", config.kv_dim()}, {"v", config.kv_dim()}};
}

std::vector<Linear::Part> up_parts(const ModelConfig& config) {
  if (config.activation == Activation::swiglu) return {{"gate", config.ffn}, {"up", config.ffn}};
  return {{"up", config.ffn}};
}

Parameter* bias_if(bool wanted, const Scope& scope, int64_t size) { return wanted ? &scope.bias(size) : nullptr; }

}  // namespace

Linear::Linear(const Scope& scope, int64_t in, int64_t out)
    : weight_(scope.weight(out, in)), bias_(bias_if(scope.config.bias, scope, out)) {}

Linear::Linear(const Scope& sublayer, const std::string& name, int64_t in, const std::vector<Part>& parts, bool bias)
    : weight_((sublayer / name).weight(rows_of(parts), in)), bias_(bias_if(bias, sublayer / name, weight_.rows)) {
  weight_.role = Parameter::Role::hidden;
  const ModelConfig& config = sublayer.config;
  const LoraConfig& lora = config.lora;
  int64_t column = 0;
  for (const Part& part : parts) {
    column += part.rows;
    if (part.name == "qkv") {
      weight_.parts = {config.q_dim(), config.kv_dim(), config.kv_dim()};
    } else {
      weight_.parts.push_back(part.rows);
    }
    if (std::ranges::count(lora.targets, part.name == "qkv" ? "q" : part.name) == 0) continue;
    // As in peft, the second matrix begins as zeros, so that training begins from the frozen model.
    Parameter& a = (sublayer / part.name / "lora_a").weight(lora.rank, in);
    Parameter& b = (sublayer / part.name / "lora_b").weight(part.rows, lora.rank);
    a.init = {Init::Kind::uniform, 1 / std::sqrt(static_cast<double>(in))};
    b.init = {Init::Kind::uniform, 0};
    a.role = b.role = Parameter::Role::adapter;
    b.adapted = {&weight_, column - part.rows};
    adapters_.push_back({&a, &b, column - part.rows, lora.alpha / static_cast<float>(lora.rank), lora.dropout});
  }
}

Value Linear::forward(Tape& tape, Value x, Activation activation) const {
  if (adapters_.empty()) return linear(tape, x, weight_, bias_, activation);
  Value out = linear(tape, x, weight_, bias_);
  for (const Adapter& adapter : adapters_) adapt(tape, x, adapter, out);
  return activate(tape, out, activation);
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

Normed Residual::add_and_norm(const Norm& norm) {
  const Normed result = norm.forward(tape_, stream_);
  tape_.release(stream_.x);
  return result;
}

void Residual::run_segment(Value other, const std::function<void(Residual&)>& layer) {
  std::vector<Value> inputs{stream_.x, stream_.base, other};
  std::erase(inputs, nullptr);
  const std::vector<Value> outputs = tape_.segment(inputs, [before = *this, layer] {
    Residual stream = before;
    layer(stream);
    return std::vector{stream.stream_.x, stream.stream_.base};
  });
  stream_.x = outputs[0];
  stream_.base = outputs[1];
}

Value Residual::enter(const Norm& norm) {
  if (!pre_norm_) return stream_.base;
  const Normed result = add_and_norm(norm);
  stream_.base = result.sum;
  return result.normed;
}

void Residual::leave(Value output, const Norm& norm) {
  stream_.x = output;
  if (!pre_norm_) stream_.base = add_and_norm(norm).normed;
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
    : query_and_key_dim_(scope.config.q_dim() + scope.config.kv_dim()),
      options_(attention_options(scope.config, layer, causal)),
      norm_(scope / "norm"),
      qkv_(scope, "qkv", scope.config.dim, qkv_parts(scope.config), scope.config.bias || scope.config.qkv_bias),
      out_(scope, "out", scope.config.q_dim(), {{"out", scope.config.dim}}, scope.config.bias),
      epsilon_(scope.config.norm_epsilon) {
  if (!scope.config.qk_norm) return;
  q_gain_ = &scope.parameters.gain(scope.prefix + "q_norm.weight", scope.config.head_dim());
  k_gain_ = &scope.parameters.gain(scope.prefix + "k_norm.weight", scope.config.head_dim());
}

void SelfAttention::forward(Tape& tape, Residual& x, const Context& context) const {
  const Tokens& tokens = context.tokens;
  Value qkv = qkv_.forward(tape, x.enter(norm_));  // [tokens, q_dim + 2 * kv_dim]
  if (q_gain_ != nullptr) {
    norm_heads(tape, qkv, 0, options_.heads, *q_gain_, epsilon_);
    norm_heads(tape, qkv, options_.heads * q_gain_->cols, query_and_key_dim_ / q_gain_->cols - options_.heads, *k_gain_,
               epsilon_);
  }
  if (context.frequencies) rotate(tape, qkv, query_and_key_dim_, tokens.positions, context.frequencies);
  Value mixed = attention(tape, qkv, qkv, between(options_, tokens.sequences, tokens.sequences, context.cache));
  x.leave(out_.forward(tape, mixed), norm_);
}

Ssru::Ssru(const Scope& scope, size_t layer)
    : layer_(layer),
      norm_(scope / "norm"),
      input_(scope, "input", scope.config.dim, {{"v", scope.config.dim}}, false),
      forget_(scope, "forget", scope.config.dim, {{"k", scope.config.dim}}, scope.config.bias) {}

void Ssru::forward(Tape& tape, Residual& x, const Context& context) const {
  Value entered = x.enter(norm_);
  Value input = input_.forward(tape, entered);    // [tokens, dim]
  Value forget = forget_.forward(tape, entered);  // [tokens, dim]
  x.leave(ssru(tape, input, forget, context.tokens.sequences, context.cache, layer_), norm_);
}

CrossAttention::CrossAttention(const Scope& scope, size_t layer)
    : options_(attention_options(scope.config, layer, false)),
      aligns_(static_cast<int64_t>(layer) + 1 == scope.config.decoder_layers),
      norm_(scope / "norm"),
      q_(scope, "q", scope.config.dim, {{"q", scope.config.q_dim()}}, scope.config.bias),
      kv_(scope, "kv", scope.config.dim, {{"k", scope.config.kv_dim()}, {"v", scope.config.kv_dim()}},
          scope.config.bias),
      out_(scope, "out", scope.config.q_dim(), {{"out", scope.config.dim}}, scope.config.bias) {}

void CrossAttention::forward(Tape& tape, Residual& x, const Sequences& sequences, const Memory& source) const {
  Value q = q_.forward(tape, x.enter(norm_));                                        // [target tokens, dim]
  Value kv = source.states != nullptr ? kv_.forward(tape, source.states) : nullptr;  // [source tokens, 2 * kv_dim]
  const AttentionOptions options = between(options_, sequences, source.sequences, source.cache);
  if (aligns_ && source.alignment != nullptr) align(tape, q, kv, options, *source.alignment);
  Value mixed = attention(tape, q, kv, options);
  x.leave(out_.forward(tape, mixed), norm_);
}

FeedForward::FeedForward(const Scope& scope)
    : activation_(scope.config.activation),
      frozen_(scope.config.lora.rank > 0),
      norm_(scope / "norm"),
      up_(scope, "up", scope.config.dim, up_parts(scope.config), scope.config.bias),
      down_(scope, "down", scope.config.ffn, {{"down", scope.config.dim}}, scope.config.bias) {}

void FeedForward::forward(Tape& tape, Residual& x) const {
  if (!frozen_ || activation_ != Activation::swiglu) {
    Value hidden = up_.forward(tape, x.enter(norm_), activation_);  // [tokens, ffn]
    return x.leave(down_.forward(tape, hidden), norm_);
  }
  // Beside frozen weights, activations are most of the memory, and this one is quick to compute again.
  Value halves = up_.forward(tape, x.enter(norm_));
  Value hidden = activate(tape, halves, activation_);
  Value output = down_.forward(tape, hidden);
  release_swiglu(tape, halves, hidden);
  x.leave(output, norm_);
}

}  // namespace flowtrain::gpu
