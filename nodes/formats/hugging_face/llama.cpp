// Llama: rotary positions, RMS norms, SwiGLU, and grouped keys and values.

#include "nodes/formats/hugging_face/architecture.h"

namespace flowtrain::hugging_face {
namespace {

/// `transformers` 5 has in `rope_parameters` what earlier versions have in `rope_theta` and `rope_scaling`.
void read_rotary(const ConfigFile& config, gpu::ModelConfig& model) {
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
  config.one_of("hidden_act", {"silu", "swish"});
  const int64_t dim = config.count("hidden_size", most_width);
  const int64_t heads = config.count("num_attention_heads", most_width);
  const int64_t kv_heads = config.count("num_key_value_heads", most_width, heads);
  if (dim % (2 * heads) != 0) config.refuse("num_attention_heads", "only a divisor of half of hidden_size");
  if (heads % kv_heads != 0) config.refuse("num_key_value_heads", "only a divisor of num_attention_heads");
  if (config.get("head_dim", dim / heads) != dim / heads) {
    config.refuse("head_dim", "only hidden_size / num_attention_heads");
  }
  const Json bias = config.one_of("attention_bias", {false, true});
  if (config.get("mlp_bias", false) != bias) config.refuse("mlp_bias", "only the same as attention_bias");
  gpu::ModelConfig model{.kind = gpu::ModelConfig::Kind::transformer_lm,
                         .length = config.count("max_position_embeddings", most_positions, 2048),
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
                         .bias = bias};
  read_rotary(config, model);
  return model;
}

Json write_llama(const gpu::ModelConfig& config) {
  Json json = {{"architectures", Json::array({"LlamaForCausalLM"})},
               {"num_hidden_layers", config.layers},
               {"hidden_size", config.dim},
               {"num_attention_heads", config.heads},
               {"num_key_value_heads", config.kv_dim() / config.head_dim()},
               {"intermediate_size", config.ffn},
               {"max_position_embeddings", config.length},
               {"hidden_act", "silu"},
               {"attention_bias", config.bias},
               {"mlp_bias", config.bias},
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

bool is_llama(const gpu::ModelConfig& config) {
  using Config = gpu::ModelConfig;
  return config.norm == Config::Norm::pre && config.positions == Config::Positions::rotary &&
         config.norm_kind == Config::NormKind::rms && config.activation == gpu::Activation::swiglu;
}

TensorMap map_llama(const gpu::ModelConfig& config) {
  const int64_t dim = config.dim;
  TensorMap map(config, {.embedding = "model.embed_tokens.", .linear_bias = config.bias});
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string ours = "decoder.layers." + std::to_string(layer) + ".";
    const std::string theirs = "model.layers." + std::to_string(layer) + ".";
    map.norm(ours + "self_attention.norm.", theirs + "input_layernorm.");
    map.linear(ours + "self_attention.qkv.",
               {{theirs + "self_attn.q_proj.", dim},
                {theirs + "self_attn.k_proj.", config.kv_dim()},
                {theirs + "self_attn.v_proj.", config.kv_dim()}},
               dim);
    map.linear(ours + "self_attention.out.", {{theirs + "self_attn.o_proj.", dim}}, dim);
    map.norm(ours + "feed_forward.norm.", theirs + "post_attention_layernorm.");
    map.linear(ours + "feed_forward.up.",
               {{theirs + "mlp.gate_proj.", config.ffn}, {theirs + "mlp.up_proj.", config.ffn}}, dim);
    map.linear(ours + "feed_forward.down.", {{theirs + "mlp.down_proj.", dim}}, config.ffn);
  }
  map.norm("decoder.norm.", "model.norm.");
  return map;
}

}  // namespace

Architecture llama() { return {"llama", "Llama", "model.", read_llama, write_llama, is_llama, map_llama}; }

}  // namespace flowtrain::hugging_face
