#include "nodes/formats/hugging_face/translation.h"

#include <fmt/format.h>

#include <algorithm>

#include "gpu/sinusoids.h"

namespace flowtrain::hugging_face {
namespace {

bool shares_embedding(const gpu::ModelConfig& config) { return config.tie_embeddings && config.source_vocabulary == 0; }

void map_translation_stack(const gpu::ModelConfig& config, const std::string& side, int64_t layers, TensorMap& map) {
  const int64_t dim = config.dim;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string ours = fmt::format("{}.layers.{}.", side, layer);
    const std::string theirs = "model." + ours;
    const auto part = [&](const char* sublayer, const char* name) {
      return TensorMap::Part{fmt::format("{}{}.{}_proj.", theirs, sublayer, name), dim};
    };
    map.norm(ours + "self_attention.norm.", theirs + "self_attn_layer_norm.");
    map.linear(ours + "self_attention.qkv.", {part("self_attn", "q"), part("self_attn", "k"), part("self_attn", "v")},
               dim);
    map.linear(ours + "self_attention.out.", {part("self_attn", "out")}, dim);
    if (side == "decoder") {
      map.norm(ours + "cross_attention.norm.", theirs + "encoder_attn_layer_norm.");
      map.linear(ours + "cross_attention.q.", {part("encoder_attn", "q")}, dim);
      map.linear(ours + "cross_attention.kv.", {part("encoder_attn", "k"), part("encoder_attn", "v")}, dim);
      map.linear(ours + "cross_attention.out.", {part("encoder_attn", "out")}, dim);
    }
    map.norm(ours + "feed_forward.norm.", theirs + "final_layer_norm.");
    map.linear(ours + "feed_forward.up.", {{theirs + "fc1.", config.ffn}}, dim);
    map.linear(ours + "feed_forward.down.", {{theirs + "fc2.", dim}}, config.ffn);
  }
  if (config.norm == gpu::ModelConfig::Norm::pre) map.norm(side + ".norm.", "model." + side + ".layer_norm.");
}

void check_positions(const gpu::ModelConfig& config, const gpu::LazyTensor& table) {
  // fairseq's table has two rows before the first position.
  const int64_t skipped = config.sinusoids == gpu::SinusoidKind::fairseq ? 2 : 0;
  const gpu::HostTensor theirs = table.load();
  bool same = theirs.shape.size() == 2 && theirs.shape[1] == config.dim && theirs.shape[0] > skipped;
  if (same) {
    gpu::Sinusoids sinusoids;
    const auto* ours =
        static_cast<const float*>(sinusoids.table(theirs.shape[0] - skipped, config.dim, config.sinusoids).data);
    same = std::equal(theirs.values.begin() + skipped * config.dim, theirs.values.end(), ours,
                      [](float left, float right) { return std::abs(left - right) < 0.01F; });
  }
  if (!same)
    throw std::runtime_error(
        fmt::format("has {}, which is not the table of sinusoids that its settings give", table.name));
}

}  // namespace

gpu::ModelConfig read_translation_block(const ConfigFile& config, const char* activation, bool scales_embeddings) {
  config.one_of("is_encoder_decoder", {true});
  if (!config.get("decoder_start_token_id").is_number_unsigned())
    config.refuse("decoder_start_token_id", "a token's id");
  // These change only how a model is first drawn or regularized.
  for (const char* key : {"activation_dropout", "classif_dropout", "classifier_dropout", "decoder_layerdrop",
                          "encoder_layerdrop", "init_std", "num_hidden_layers"})
    config.get(key);
  const int64_t heads = config.count("encoder_attention_heads", most_width, 16);
  const int64_t ffn = config.count("encoder_ffn_dim", 4 * most_width, 4096);
  if (config.count("decoder_attention_heads", most_width, 16) != heads)
    config.refuse("decoder_attention_heads", "only the encoder's number");
  if (config.count("decoder_ffn_dim", 4 * most_width, 4096) != ffn)
    config.refuse("decoder_ffn_dim", "only the encoder's number");
  const Json function = config.get("activation_function", activation);
  const bool swish = function == "swish" || function == "silu";
  if (!swish && function != "relu" && function != "gelu_new")
    config.refuse("activation_function", R"(one of "relu", "swish", "silu" and "gelu_new")");
  return {.length = config.count("max_position_embeddings", most_positions, 1024),
          .layers = config.count("encoder_layers", most_layers, 12),
          .decoder_layers = config.count("decoder_layers", most_layers, 12),
          .dim = config.count("d_model", most_width, 1024),
          .heads = heads,
          .ffn = ffn,
          .activation = swish                ? gpu::Activation::swish
                        : function == "relu" ? gpu::Activation::relu
                                             : gpu::Activation::gelu,
          .dropout = static_cast<float>(config.real("dropout", 0.1)),
          .attention_dropout = static_cast<float>(config.real("attention_dropout", 0)),
          .tie_embeddings = config.one_of("tie_word_embeddings", {true, false}),
          .scale_embeddings = config.one_of("scale_embedding", {scales_embeddings, !scales_embeddings})};
}

Json write_translation_block(const gpu::ModelConfig& config) {
  return {{"is_encoder_decoder", true},
          {"max_position_embeddings", config.length},
          {"encoder_layers", config.layers},
          {"decoder_layers", config.decoder_layers},
          {"d_model", config.dim},
          {"encoder_attention_heads", config.heads},
          {"decoder_attention_heads", config.heads},
          {"encoder_ffn_dim", config.ffn},
          {"decoder_ffn_dim", config.ffn},
          {"activation_function", config.activation == gpu::Activation::gelu
                                      ? "gelu_new"
                                      : gpu::activation_names.at(static_cast<size_t>(config.activation))},
          {"dropout", as_written(config.dropout)},
          {"attention_dropout", as_written(config.attention_dropout)},
          {"scale_embedding", config.scale_embeddings}};
}

TensorMap map_translation_block(const gpu::ModelConfig& config) {
  TensorMap map(config, {.embedding = shares_embedding(config) ? "model.shared." : "model.decoder.embed_tokens.",
                         .norm_bias = true,
                         .linear_bias = true});
  if (!shares_embedding(config))
    map.table("source_embedding.", {"model.encoder.embed_tokens.",
                                    config.source_vocabulary != 0 ? config.source_vocabulary : config.vocabulary});
  if (config.output_bias) map.vector("output.", {{"model.final_logits_", config.vocabulary}}, "bias");
  map_translation_stack(config, "encoder", config.layers, map);
  map_translation_stack(config, "decoder", config.decoder_layers, map);
  return map;
}

std::vector<std::string> lacks_of_translation_block(const gpu::ModelConfig& config) {
  std::vector<std::string> lacks;
  const auto need = [&](bool holds, const char* setting) {
    if (!holds) lacks.emplace_back(setting);
  };
  need(config.positions == gpu::ModelConfig::Positions::sinusoidal, R"(positions = "sinusoidal")");
  need(!config.has_ssru(), R"(decoder_cell = "attention")");
  need(config.norm_kind == gpu::ModelConfig::NormKind::layer, R"(norm_kind = "layer")");
  need(config.norm_epsilon <= 1e-5F, "norm_epsilon = 1e-5");
  need(config.activation != gpu::Activation::swiglu, R"(an activation other than "swiglu")");
  need(config.q_dim() == config.dim && config.kv_dim() == config.dim && !config.qk_norm,
       "no head_dim, kv_heads or qk_norm");
  return lacks;
}

void tidy_translation_tensors(const gpu::ModelConfig& config, std::vector<gpu::LazyTensor>& tensors) {
  std::vector<gpu::LazyTensor> kept;
  std::optional<gpu::LazyTensor> shared;
  for (gpu::LazyTensor& tensor : tensors) {
    if (tensor.name.ends_with("embed_positions.weight") || tensor.name.ends_with("embed_positions.weights")) {
      check_positions(config, tensor);
    } else if (tensor.name == "final_logits_bias") {
      kept.push_back({output_bias_name, {tensor.size()}, tensor.type, tensor.read});
    } else if (shares_embedding(config) &&
               (tensor.name.ends_with("embed_tokens.weight") || tensor.name.ends_with("shared.weight"))) {
      if (shared && !have_same_values(*shared, tensor))
        throw std::runtime_error(
            fmt::format("has one embedding by its settings, but {} differs from {}", tensor.name, shared->name));
      shared = std::move(tensor);
    } else {
      kept.push_back(std::move(tensor));
    }
  }
  if (shared) kept.emplace_back(*shared).name = "model.shared.weight";
  if (config.output_bias && std::ranges::count(kept, output_bias_name, &gpu::LazyTensor::name) == 0)
    kept.push_back(gpu::lazy({output_bias_name, {config.vocabulary}, std::vector<float>(config.vocabulary)}));
  tensors = std::move(kept);
}

}  // namespace flowtrain::hugging_face
