#pragma once

// The translation models of `transformers`, `marian` and `m2m_100`, share BART's settings and tensors' names.

#include "nodes/formats/hugging_face/architecture.h"

namespace flowtrain::hugging_face {

/// Reads the settings that the two share. The arguments after `config` are the architecture's defaults.
gpu::ModelConfig read_translation_block(const ConfigFile& config, const char* activation, bool scales_embeddings);
Json write_translation_block(const gpu::ModelConfig& config);
TensorMap map_translation_block(const gpu::ModelConfig& config);

/// The settings of `[model]` that a model would need to have the block, such as `bias = true`.
std::vector<std::string> lacks_of_translation_block(const gpu::ModelConfig& config);

/// Leaves the tensors of a folder as the map names them: a tied embedding once, and no table of positions. Throws as
/// `import_tensors` does if a copy or a table is not what the settings give.
void tidy_translation_tensors(const gpu::ModelConfig& config, std::vector<gpu::LazyTensor>& tensors);

/// The name that the map gives the output's bias, which a folder has as `final_logits_bias`, of [1, tokens].
inline constexpr const char* output_bias_name = "model.final_logits_bias";

}  // namespace flowtrain::hugging_face
