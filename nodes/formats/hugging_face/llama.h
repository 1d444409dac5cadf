#pragma once

// Mistral and Qwen have Llama's block, and differ from it only in a few settings. They share these functions.

#include "nodes/formats/hugging_face/architecture.h"

namespace flowtrain::hugging_face {

/// What `transformers` takes where a config.json is silent. 0 stands for what the other sizes give.
struct LlamaDefaults {
  int64_t length = 2048;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
};

/// Reads the settings that all these architectures have. The result has no bias.
gpu::ModelConfig read_llama_block(const ConfigFile& config, const LlamaDefaults& defaults);
/// Gives the settings that all these architectures have, for the class of this name.
Json write_llama_block(const gpu::ModelConfig& config, const char* class_name);
bool has_llama_block(const gpu::ModelConfig& config);
TensorMap map_llama_block(const gpu::ModelConfig& config);

/// Reads Qwen's settings of a sliding window.
void read_qwen_window(const ConfigFile& config, gpu::ModelConfig& model);

}  // namespace flowtrain::hugging_face
