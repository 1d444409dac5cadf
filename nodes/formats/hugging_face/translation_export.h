#pragma once

// A translation model that did not come from `transformers` is brought into the form of OPUS-MT here.

#include <map>

#include "nodes/formats/hugging_face/config_file.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain::hugging_face {

struct TokenFiles {
  std::map<std::string, std::string> files;  ///< The tokenizer's files and the generation's settings, by name.
  Json settings = Json::object();            ///< What config.json says of the tokens.
};

/// Throws UsageError with the settings that keep a translation model from both architectures.
[[noreturn]] void refuse_translation_shape(const gpu::ModelConfig& config);

/// Changes the weights and the config, but not what they compute: they gain a padding token and a bias on the output,
/// and their channels are ordered for the sinusoids of `transformers`. Throws UsageError unless SentencePiece splits
/// the model's texts.
TokenFiles make_opus_mt(SavedModel& model);

/// Turns the tensors that the map gives into those of a folder.
void finish_translation_tensors(const gpu::ModelConfig& config, std::vector<gpu::LazyTensor>& tensors);

}  // namespace flowtrain::hugging_face
