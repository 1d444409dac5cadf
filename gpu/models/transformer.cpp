// The Transformer of Vaswani et al. (2017), and its decoder alone as a language model.

#include <cmath>
#include <optional>
#include <vector>

#include "gpu/models/layers.h"
#include "gpu/models/model.h"

namespace flowtrain::gpu {
namespace {

struct Role {
  bool causal = false;
  bool sees_source = false;
};

class Layer {
 public:
  Layer(const Scope& scope, const Role& role)
      : self_attention_(scope / "self_attention", role.causal),
        cross_attention_(role.sees_source ? std::make_optional<CrossAttention>(scope / "cross_attention")
                                          : std::nullopt),
        feed_forward_(scope / "feed_forward") {}

  void forward(Step& step, Residual& x, const Sequences& sequences, const Memory& source) const {
    self_attention_.forward(step, x, sequences);
    if (cross_attention_) cross_attention_->forward(step, x, sequences, source);
    feed_forward_.forward(step, x);
  }

 private:
  SelfAttention self_attention_;
  std::optional<CrossAttention> cross_attention_;
  FeedForward feed_forward_;
};

/// An encoder or a decoder, from tokens to states.
class Stack {
 public:
  Stack(const Scope& scope, Parameter& embedding, int64_t layers, const Role& role)
      : config_(scope.config), embedding_(embedding) {
    if (config_.positions == ModelConfig::Positions::learned) {
      embed_options_.positions =
          &scope.parameters.matrix(scope.prefix + "positions.weight", config_.length, config_.dim);
    } else {
      // Unscaled, the tokens would drown in sinusoids of amplitude 1.
      embed_options_.scale = std::sqrt(static_cast<float>(config_.dim));
    }
    for (int64_t i = 0; i < layers; ++i) layers_.emplace_back(scope / "layers" / std::to_string(i), role);
    if (config_.norm == ModelConfig::Norm::pre) final_norm_.emplace(scope / "norm");
  }

  Value forward(Step& step, const Tokens& tokens, const Memory& source = {}) const {  // -> [tokens, dim]
    Residual x(step, config_, embed(step, tokens, embedding_, embed_options_));
    for (const Layer& layer : layers_) layer.forward(step, x, tokens.sequences, source);
    return x.finish(final_norm_ ? &*final_norm_ : nullptr);
  }

 private:
  ModelConfig config_;
  Parameter& embedding_;
  EmbedOptions embed_options_;
  std::vector<Layer> layers_;
  std::optional<LayerNorm> final_norm_;
};

class Transformer final : public Model {
 public:
  explicit Transformer(const Scope& scope) {
    const ModelConfig& config = scope.config;
    const auto table = [&](const char* name, int64_t rows) { return &scope.parameters.matrix(name, rows, config.dim); };
    Parameter* embedding = table("embedding.weight", config.vocabulary);
    if (config.has_source()) {
      const bool shared = config.source_vocabulary == 0;
      Parameter* source_embedding =
          shared && config.tie_embeddings
              ? embedding
              : table("source_embedding.weight", shared ? config.vocabulary : config.source_vocabulary);
      encoder_.emplace(scope / "encoder", *source_embedding, config.layers, Role{});
    }
    decoder_.emplace(scope / "decoder", *embedding, config.has_source() ? config.decoder_layers : config.layers,
                     Role{.causal = true, .sees_source = config.has_source()});
    output_ = config.tie_embeddings ? embedding : table("output.weight", config.vocabulary);
  }

  void score(Step& step, const Tokens& source, const Tokens& input, const Loss& loss) const override {
    const Memory memory = encoder_ ? Memory{encoder_->forward(step, source), source.sequences} : Memory{};
    linear_xent(step, decoder_->forward(step, input, memory), *output_, loss);
  }

 private:
  std::optional<Stack> encoder_;
  std::optional<Stack> decoder_;
  Parameter* output_ = nullptr;
};

}  // namespace

std::unique_ptr<Model> make_model(const ModelConfig& config, Parameters& parameters) {
  if (config.positions == ModelConfig::Positions::rotary || config.norm_kind == ModelConfig::NormKind::rms ||
      config.activation == Activation::swiglu || config.kv_dim() != config.dim || !config.bias ||
      config.norm_epsilon != ModelConfig{}.norm_epsilon) {
    throw std::invalid_argument("this version cannot build a model of Llama's shape");
  }
  return std::make_unique<Transformer>(Scope{parameters, config, ""});
}

}  // namespace flowtrain::gpu
