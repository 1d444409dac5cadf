// Llama: rotary positions, RMS norms, SwiGLU, and grouped keys and values.

#include "nodes/formats/hugging_face/llama.h"

namespace flowtrain::hugging_face {
namespace {

/// `transformers` 5 has in `rope_parameters` what earlier versions have in `rope_theta` and `rope_scaling`.
void read_rotary(const ConfigFile& config, gpu::ModelConfig& model) {
  config.get("rope_parameters");
  const ConfigFile rope = config.table(config.get("rope_scaling").is_null() ? "rope_parameters" : "rope_scaling");
  for (const ConfigFile* table : {&config, &rope}) table->one_of("partial_rotary_factor", {1});
  config.one_of("rope_interleaved", {false});
  model.rotary_base = rope.real("rope_theta", config.real("rope_theta", 10000));
  if (rope.one_of(rope.get("rope_type").is_null() ? "type" : "rope_type", {"default", "llama3"}) == "default") return;
  if (rope.real("factor") == 1) return;
  model.rotary_scaling = {rope.real("factor"), rope.real("low_freq_factor"), rope.real("high_freq_factor"),
                          rope.count("original_max_position_embeddings", most_positions)};
}

gpu::ModelConfig read_llama(const ConfigFile& config) {
  gpu::ModelConfig model = read_llama_block(config, {});
  model.bias = config.one_of("attention_bias", {false, true});
  if (config.get("mlp_bias", false) != model.bias) config.refuse("mlp_bias", "only the same as attention_bias");
  return model;
}

Json write_llama(const gpu::ModelConfig& config) {
  Json json = write_llama_block(config, "LlamaForCausalLM");
  json["attention_bias"] = json["mlp_bias"] = config.bias;
  return json;
}

bool is_llama(const gpu::ModelConfig& config) {
  // `transformers` asks that the heads divide the width, whatever their own size.
  return has_llama_block(config) && !config.qk_norm && !config.qkv_bias && config.window == 0 &&
         config.dim % config.heads == 0;
}

}  // namespace

gpu::ModelConfig read_llama_block(const ConfigFile& config, const LlamaDefaults& defaults) {
  config.one_of("hidden_act", {"silu", "swish"});
  const int64_t dim = config.count("hidden_size", most_width);
  const int64_t heads = config.count("num_attention_heads", most_width);
  const bool takes_default = defaults.kv_heads != 0 && !config.has("num_key_value_heads");
  const int64_t kv_heads = config.count("num_key_value_heads", most_width, takes_default ? defaults.kv_heads : heads);
  const int64_t head_dim =
      config.count("head_dim", most_width, defaults.head_dim != 0 ? defaults.head_dim : dim / heads);
  if (head_dim % 2 != 0)
    config.refuse(config.has("head_dim") ? "head_dim" : "num_attention_heads", "only heads of an even size");
  if (heads % kv_heads != 0) config.refuse("num_key_value_heads", "only a divisor of num_attention_heads");
  gpu::ModelConfig model{.kind = gpu::ModelConfig::Kind::transformer_lm,
                         .length = config.count("max_position_embeddings", most_positions, defaults.length),
                         .layers = config.count("num_hidden_layers", most_layers),
                         .dim = dim,
                         .heads = heads,
                         .ffn = config.count("intermediate_size", 4 * most_width),
                         .activation = gpu::Activation::swiglu,
                         .positions = gpu::ModelConfig::Positions::rotary,
                         .attention_dropout = static_cast<float>(config.real("attention_dropout", 0)),
                         .tie_embeddings = config.one_of("tie_word_embeddings", {false, true}),
                         .norm_kind = gpu::ModelConfig::NormKind::rms,
                         .norm_epsilon = static_cast<float>(config.real("rms_norm_eps", 1e-6)),
                         .kv_heads = kv_heads == heads ? 0 : kv_heads,
                         .bias = false,
                         .head_size = head_dim * heads == dim ? 0 : head_dim};
  read_rotary(config, model);
  return model;
}

Json write_llama_block(const gpu::ModelConfig& config, const char* class_name) {
  Json json = {{"architectures", Json::array({class_name})},
               {"num_hidden_layers", config.layers},
               {"hidden_size", config.dim},
               {"num_attention_heads", config.heads},
               {"num_key_value_heads", config.kv_dim() / config.head_dim()},
               {"head_dim", config.head_dim()},
               {"intermediate_size", config.ffn},
               {"max_position_embeddings", config.length},
               {"hidden_act", "silu"},
               {"rms_norm_eps", as_written(config.norm_epsilon)},
               {"attention_dropout", as_written(config.attention_dropout)},
               {"rope_theta", config.rotary_base}};
  if (const gpu::RotaryScaling& scaling = config.rotary_scaling; scaling.factor != 1) {
    json["rope_scaling"] = {{"rope_type", "llama3"},
                            {"factor", scaling.factor},
                            {"low_freq_factor", scaling.low_freq_factor},
                            {"high_freq_factor", scaling.high_freq_factor},
                            {"original_max_position_embeddings", scaling.original_length}};
  }
  return json;
}

bool has_llama_block(const gpu::ModelConfig& config) {
  return config.norm == gpu::ModelConfig::Norm::pre && config.positions == gpu::ModelConfig::Positions::rotary &&
         config.norm_kind == gpu::ModelConfig::NormKind::rms && config.activation == gpu::Activation::swiglu;
}

TensorMap map_llama_block(const gpu::ModelConfig& config) {
  const int64_t dim = config.dim;
  TensorMap map(config, {.embedding = "model.embed_tokens.", .linear_bias = config.bias});
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string ours = "decoder.layers." + std::to_string(layer) + ".";
    const std::string theirs = "model.layers." + std::to_string(layer) + ".";
    const std::vector<TensorMap::Part> qkv{{theirs + "self_attn.q_proj.", config.q_dim()},
                                           {theirs + "self_attn.k_proj.", config.kv_dim()},
                                           {theirs + "self_attn.v_proj.", config.kv_dim()}};
    map.norm(ours + "self_attention.norm.", theirs + "input_layernorm.");
    map.linear(ours + "self_attention.qkv.", qkv, dim);
    if (config.qkv_bias) map.vector(ours + "self_attention.qkv.", qkv, "bias");
    if (config.qk_norm) {
      map.vector(ours + "self_attention.q_norm.", {{theirs + "self_attn.q_norm.", config.head_dim()}}, "weight");
      map.vector(ours + "self_attention.k_norm.", {{theirs + "self_attn.k_norm.", config.head_dim()}}, "weight");
    }
    map.linear(ours + "self_attention.out.", {{theirs + "self_attn.o_proj.", dim}}, config.q_dim());
    map.norm(ours + "feed_forward.norm.", theirs + "post_attention_layernorm.");
    map.linear(ours + "feed_forward.up.",
               {{theirs + "mlp.gate_proj.", config.ffn}, {theirs + "mlp.up_proj.", config.ffn}}, dim);
    map.linear(ours + "feed_forward.down.", {{theirs + "mlp.down_proj.", dim}}, config.ffn);
  }
  map.norm("decoder.norm.", "model.norm.");
  return map;
}

void read_qwen_window(const ConfigFile& config, gpu::ModelConfig& model) {
  const Json types = config.get("layer_types", Json::array());
  const Json window = config.get("sliding_window", config.has("sliding_window") ? Json() : Json(4096));
  bool slides = config.get("max_window_layers", 28) < model.layers;
  if (!types.empty()) slides = std::ranges::any_of(types, [](const Json& type) { return type != "full_attention"; });
  if (config.one_of("use_sliding_window", {false, true}) == true && slides && !window.is_null())
    model.window = config.count("sliding_window", most_positions, window);
}

Architecture llama() {
  return {"llama", "Llama", "model.", read_llama, write_llama, is_llama, map_llama_block, "llama"};
}

}  // namespace flowtrain::hugging_face
