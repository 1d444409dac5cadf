// Qwen3: Llama's block, with an RMS norm on each head's queries and keys.

#include "nodes/formats/hugging_face/llama.h"

namespace flowtrain::hugging_face {
namespace {

gpu::ModelConfig read_qwen3(const ConfigFile& config) {
  gpu::ModelConfig model = read_llama_block(config, {.length = 32768, .kv_heads = 32, .head_dim = 128});
  config.one_of("attention_bias", {false});
  model.qk_norm = true;
  read_qwen_window(config, model);
  return model;
}

Json write_qwen3(const gpu::ModelConfig& config) {
  Json json = write_llama_block(config, "Qwen3ForCausalLM");
  json["attention_bias"] = false;
  json["use_sliding_window"] = config.window != 0;
  if (config.window != 0) json.update({{"sliding_window", config.window}, {"max_window_layers", 0}});
  return json;
}

bool is_qwen3(const gpu::ModelConfig& config) {
  return has_llama_block(config) && config.qk_norm && !config.bias && !config.qkv_bias;
}

}  // namespace

Architecture qwen3() {
  return {"qwen3", "Qwen3", "model.", read_qwen3, write_qwen3, is_qwen3, map_llama_block, "qwen3"};
}

}  // namespace flowtrain::hugging_face
