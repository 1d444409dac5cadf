// `marian`, which the OPUS-MT models have: norms after each sublayer, and a bias on the output.

#include "nodes/formats/hugging_face/translation.h"

namespace flowtrain::hugging_face {
namespace {

gpu::ModelConfig read_opus_mt(const ConfigFile& config) {
  config.one_of("static_position_embeddings", {true});
  config.get("extra_pos_embeddings");  // Many published files have the vocabulary's size here, and nothing reads it.
  gpu::ModelConfig model = read_translation_block(config, "gelu", false);
  model.norm = gpu::ModelConfig::Norm::post;
  model.output_bias = true;
  // An export sets this key where its own table of positions takes the place of the usual one.
  model.sinusoids = config.one_of("flowtrain_sinusoids", {"split", "marian"}) == "split" ? gpu::SinusoidKind::split
                                                                                         : gpu::SinusoidKind::marian;
  if (config.one_of("share_encoder_decoder_embeddings", {true, false}) == true && !model.tie_embeddings)
    config.refuse("tie_word_embeddings", "only true, where the encoder and the decoder share an embedding");
  return model;
}

Json write_opus_mt(const gpu::ModelConfig& config) {
  Json settings = write_translation_block(config);
  settings.update({{"architectures", Json::array({"MarianMTModel"})},
                   {"decoder_vocab_size", config.vocabulary},
                   {"share_encoder_decoder_embeddings", config.tie_embeddings && config.source_vocabulary == 0}});
  if (config.sinusoids == gpu::SinusoidKind::marian) settings["flowtrain_sinusoids"] = "marian";
  return settings;
}

bool is_opus_mt(const gpu::ModelConfig& config) {
  return lacks_of_translation_block(config).empty() && config.norm == gpu::ModelConfig::Norm::post &&
         config.sinusoids != gpu::SinusoidKind::fairseq;
}

}  // namespace

Architecture opus_mt() {
  return {.model_type = "marian",
          .title = "OPUS-MT",
          .trunk = "model.",
          .read_config = read_opus_mt,
          .write_config = write_opus_mt,
          .expresses = is_opus_mt,
          .map_tensors = map_translation_block,
          .translates = true};
}

}  // namespace flowtrain::hugging_face
