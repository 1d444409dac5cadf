// GPT-2: learned positions, layer norms, and linear layers that `transformers` stores as [in, out].

#include "nodes/common/log.h"
#include "nodes/formats/hugging_face/architecture.h"

namespace flowtrain::hugging_face {
namespace {

gpu::ModelConfig read_gpt2(const ConfigFile& config) {
  config.one_of("scale_attn_weights", {true});
  config.one_of("scale_attn_by_inverse_layer_idx", {false});
  config.one_of("add_cross_attention", {false});
  config.get("n_ctx");                    // It only sized a mask.
  config.get("reorder_and_upcast_attn");  // It only changes the rounding.
  if (config.real("embd_pdrop", 0.1) != config.real("resid_pdrop", 0.1))
    log::warning("config.json has an embd_pdrop that differs from resid_pdrop, and training uses resid_pdrop for both");
  const int64_t dim = config.count("n_embd", most_width);
  if (dim % config.count("n_head", most_width) != 0) config.refuse("n_head", "only a divisor of n_embd");
  const Json activation = config.one_of("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast", "relu"});
  return {.kind = gpu::ModelConfig::Kind::transformer_lm,
          .length = config.count("n_positions", most_positions, 1024),
          .layers = config.count("n_layer", most_layers),
          .dim = dim,
          .heads = config.get("n_head"),
          .ffn = config.count("n_inner", 4 * most_width, 4 * dim),
          .activation = activation == "relu" ? gpu::Activation::relu : gpu::Activation::gelu,
          .positions = gpu::ModelConfig::Positions::learned,
          .dropout = static_cast<float>(config.real("resid_pdrop", 0.1)),
          .attention_dropout = static_cast<float>(config.real("attn_pdrop", 0.1)),
          .tie_embeddings = config.one_of("tie_word_embeddings", {true, false}),
          .norm_epsilon = static_cast<float>(config.real("layer_norm_epsilon", 1e-5))};
}

Json write_gpt2(const gpu::ModelConfig& config) {
  return {{"architectures", Json::array({"GPT2LMHeadModel"})},
          {"n_layer", config.layers},
          {"n_embd", config.dim},
          {"n_head", config.heads},
          {"n_inner", config.ffn},
          {"n_positions", config.length},
          {"activation_function", config.activation == gpu::Activation::relu ? "relu" : "gelu_new"},
          {"layer_norm_epsilon", as_written(config.norm_epsilon)},
          {"embd_pdrop", as_written(config.dropout)},
          {"resid_pdrop", as_written(config.dropout)},
          {"attn_pdrop", as_written(config.attention_dropout)}};
}

bool is_gpt2(const gpu::ModelConfig& config) {
  return config.norm == gpu::ModelConfig::Norm::pre && config.positions != gpu::ModelConfig::Positions::rotary &&
         config.norm_kind == gpu::ModelConfig::NormKind::layer && config.activation != gpu::Activation::swiglu &&
         config.kv_dim() == config.dim && config.q_dim() == config.dim && !config.qk_norm && config.window == 0;
}

TensorMap map_gpt2(const gpu::ModelConfig& config) {
  const int64_t dim = config.dim;
  TensorMap map(config, {.embedding = "transformer.wte.", .norm_bias = true, .linear_bias = true, .transposed = true});
  map.table("decoder.positions.", {"transformer.wpe.", config.length});
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string ours = "decoder.layers." + std::to_string(layer) + ".";
    const std::string theirs = "transformer.h." + std::to_string(layer) + ".";
    map.norm(ours + "self_attention.norm.", theirs + "ln_1.");
    map.linear(ours + "self_attention.qkv.", {{theirs + "attn.c_attn.", 3 * dim}}, dim);
    map.linear(ours + "self_attention.out.", {{theirs + "attn.c_proj.", dim}}, dim);
    map.norm(ours + "feed_forward.norm.", theirs + "ln_2.");
    map.linear(ours + "feed_forward.up.", {{theirs + "mlp.c_fc.", config.ffn}}, dim);
    map.linear(ours + "feed_forward.down.", {{theirs + "mlp.c_proj.", dim}}, config.ffn);
  }
  map.norm("decoder.norm.", "transformer.ln_f.");
  return map;
}

}  // namespace

Architecture gpt2() { return {"gpt2", "GPT-2", "transformer.", read_gpt2, write_gpt2, is_gpt2, map_gpt2, "gpt2"}; }

}  // namespace flowtrain::hugging_face
