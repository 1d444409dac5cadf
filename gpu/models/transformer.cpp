// The Transformer of Vaswani et al. (2017), and its decoder alone as a language model, with the options that give
// it the shape of GPT-2, of Llama or of Marian's students.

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
  bool recurs = false;  ///< It has an SSRU in place of self-attention.
};

class Layer {
 public:
  Layer(const Scope& scope, size_t index, const Role& role)
      : self_attention_(role.recurs ? std::nullopt
                                    : std::make_optional<SelfAttention>(scope / "self_attention", index, role.causal)),
        ssru_(role.recurs ? std::make_optional<Ssru>(scope / "ssru", index) : std::nullopt),
        cross_attention_(role.sees_source ? std::make_optional<CrossAttention>(scope / "cross_attention", index)
                                          : std::nullopt),
        feed_forward_(scope / "feed_forward") {}

  void forward(Tape& tape, Residual& x, const Context& context, const Memory& source) const {
    if (self_attention_) self_attention_->forward(tape, x, context);
    if (ssru_) ssru_->forward(tape, x, context);
    if (cross_attention_) cross_attention_->forward(tape, x, context.tokens.sequences, source);
    feed_forward_.forward(tape, x);
  }

 private:
  std::optional<SelfAttention> self_attention_;
  std::optional<Ssru> ssru_;
  std::optional<CrossAttention> cross_attention_;
  FeedForward feed_forward_;
};

/// An encoder or a decoder, from tokens to states.
class Stack {
 public:
  Stack(const Scope& scope, Parameter& embedding, int64_t layers, const Role& role)
      : config_(scope.config), embedding_(embedding), frequencies_(rotary_frequencies(config_)) {
    if (config_.positions == ModelConfig::Positions::learned) {
      embed_options_.positions =
          &scope.parameters.matrix(scope.prefix + "positions.weight", config_.length, config_.dim);
    } else if (config_.positions == ModelConfig::Positions::rotary) {
      embed_options_.tokens_only = true;
    } else {
      // Unscaled, the tokens would drown in sinusoids of amplitude 1.
      if (config_.scale_embeddings) embed_options_.scale = std::sqrt(static_cast<float>(config_.dim));
      embed_options_.sinusoids = config_.sinusoids;
    }
    embed_options_.zero_start = role.sees_source && config_.zero_start;
    for (int64_t i = 0; i < layers; ++i) layers_.emplace_back(scope / "layers" / std::to_string(i), i, role);
    if (config_.norm == ModelConfig::Norm::pre) final_norm_.emplace(scope / "norm");
  }

  /// [tokens, dim]
  Value forward(Tape& tape, const Tokens& tokens, const Memory& source = {}, const KeyCache* cache = nullptr) const {
    const Context context{tokens, frequencies_.empty() ? Tensor{} : tape.upload(frequencies_), cache};
    Residual x(tape, config_, embed(tape, tokens, embedding_, embed_options_));
    for (const Layer& layer : layers_) {
      x.run_segment(source.states,
                    [=, &tape, &layer](Residual& stream) { layer.forward(tape, stream, context, source); });
      x.release_all_but(source.states);
    }
    return x.finish(final_norm_ ? &*final_norm_ : nullptr);
  }

 private:
  ModelConfig config_;
  Parameter& embedding_;
  std::vector<float> frequencies_;
  EmbedOptions embed_options_;
  std::vector<Layer> layers_;
  std::optional<Norm> final_norm_;
};

class Transformer final : public Model {
 public:
  explicit Transformer(const Scope& scope) {
    const ModelConfig& config = scope.config;
    const auto table = [&](const char* name, int64_t rows) {
      return &scope.parameters.matrix(name, rows, config.dim, Parameter::Role::embedding);
    };
    Parameter* embedding = table("embedding.weight", config.vocabulary);
    if (config.has_source()) {
      const bool shared = config.source_vocabulary == 0;
      Parameter* source_embedding =
          shared && config.tie_embeddings
              ? embedding
              : table("source_embedding.weight", shared ? config.vocabulary : config.source_vocabulary);
      encoder_.emplace(scope / "encoder", *source_embedding, config.layers, Role{});
    }
    decoder_.emplace(scope / "decoder", *embedding, config.decoder_depth(),
                     Role{.causal = true, .sees_source = config.has_source(), .recurs = config.has_ssru()});
    output_ = config.tie_embeddings ? embedding : table("output.weight", config.vocabulary);
    if (config.output_bias) output_bias_ = &scope.parameters.bias("output.bias", config.vocabulary);
  }

  std::vector<Head> forward(Tape& tape, const Pass& pass) const override {
    return {{states(tape, pass), output_, output_bias_}};
  }

 private:
  Value states(Tape& tape, const Pass& pass) const {
    Memory source{.sequences = pass.source.sequences, .cache = pass.source_cache};
    if (pass.alignment) source.alignment = &*pass.alignment;
    if (encoder_ && pass.source.ids) source.states = encoder_->forward(tape, pass.source);
    Value all = decoder_->forward(tape, pass.input, source, pass.cache);
    return pass.rows ? take_rows(tape, all, pass.rows) : all;
  }

  std::optional<Stack> encoder_;
  std::optional<Stack> decoder_;
  Parameter* output_ = nullptr;
  Parameter* output_bias_ = nullptr;
};

}  // namespace

std::unique_ptr<Model> make_transformer(const Scope& scope) { return std::make_unique<Transformer>(scope); }

}  // namespace flowtrain::gpu
