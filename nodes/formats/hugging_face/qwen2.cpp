// Qwen2 and Qwen2.5: Llama's block, with a bias on the queries, keys and values alone.

#include "nodes/formats/hugging_face/llama.h"

namespace flowtrain::hugging_face {
namespace {

gpu::ModelConfig read_qwen2(const ConfigFile& config) {
  gpu::ModelConfig model = read_llama_block(config, {.length = 32768, .kv_heads = 32});
  model.qkv_bias = true;
  read_qwen_window(config, model);
  return model;
}

Json write_qwen2(const gpu::ModelConfig& config) {
  Json json = write_llama_block(config, "Qwen2ForCausalLM");
  json["use_sliding_window"] = config.window != 0;
  if (config.window != 0) json.update({{"sliding_window", config.window}, {"max_window_layers", 0}});
  return json;
}

bool is_qwen2(const gpu::ModelConfig& config) { return has_llama_block(config) && config.qkv_bias && !config.qk_norm; }

}  // namespace

Architecture qwen2() {
  return {"qwen2", "Qwen2", "model.", read_qwen2, write_qwen2, is_qwen2, map_llama_block, "qwen2", true};
}

}  // namespace flowtrain::hugging_face
