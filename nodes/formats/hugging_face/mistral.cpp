// Mistral: Llama's block, which may have a sliding window of attention.

#include "nodes/formats/hugging_face/llama.h"

namespace flowtrain::hugging_face {
namespace {

gpu::ModelConfig read_mistral(const ConfigFile& config) {
  gpu::ModelConfig model = read_llama_block(config, {.length = 131072, .kv_heads = 8});
  if (!config.get("sliding_window").is_null() || !config.has("sliding_window"))
    model.window = config.count("sliding_window", most_positions, 4096);
  return model;
}

Json write_mistral(const gpu::ModelConfig& config) {
  Json json = write_llama_block(config, "MistralForCausalLM");
  json["sliding_window"] = config.window != 0 ? Json(config.window) : Json();
  return json;
}

bool is_mistral(const gpu::ModelConfig& config) {
  return has_llama_block(config) && !config.bias && !config.qk_norm && !config.qkv_bias;
}

}  // namespace

Architecture mistral() {
  return {"mistral", "Mistral", "model.", read_mistral, write_mistral, is_mistral, map_llama_block, "llama"};
}

}  // namespace flowtrain::hugging_face
