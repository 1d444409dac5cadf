// M2M-100 and NLLB: norms before each sublayer, fairseq's sinusoids, and a token for each language.

#include "nodes/formats/hugging_face/translation.h"

namespace flowtrain::hugging_face {
namespace {

gpu::ModelConfig read_m2m(const ConfigFile& config) {
  config.one_of("pad_token_id", {1});  // Positions are counted from the next number.
  config.one_of("tie_word_embeddings", {true});
  gpu::ModelConfig model = read_translation_block(config, "relu", true);
  model.sinusoids = gpu::SinusoidKind::fairseq;
  return model;
}

Json write_m2m(const gpu::ModelConfig& config) {
  Json settings = write_translation_block(config);
  settings["architectures"] = Json::array({"M2M100ForConditionalGeneration"});
  return settings;
}

bool is_m2m(const gpu::ModelConfig& config) {
  return lacks_of_translation_block(config).empty() && config.norm == gpu::ModelConfig::Norm::pre &&
         config.sinusoids == gpu::SinusoidKind::fairseq && config.tie_embeddings && config.source_vocabulary == 0 &&
         !config.output_bias && !config.zero_start;
}

}  // namespace

Architecture m2m_100() {
  return {.model_type = "m2m_100",
          .title = "M2M-100",
          .trunk = "model.",
          .read_config = read_m2m,
          .write_config = write_m2m,
          .expresses = is_m2m,
          .map_tensors = map_translation_block,
          .translates = true};
}

}  // namespace flowtrain::hugging_face
