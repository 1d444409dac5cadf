#pragma once

// These functions read a folder that `transformers` saved, of one of the architectures, so that it can serve as a
// command's RUN.

#include <array>

#include "nodes/formats/model_info.h"
#include "nodes/formats/saved_model.h"

namespace flowtrain {

/// By kind, the file in which an export keeps a vocabulary that flowtrain cannot take back from its tokenizer.json.
inline constexpr std::array own_vocabulary_files{"flowtrain_pieces.spm", "flowtrain_words.json",
                                                 "flowtrain_characters.json"};

/// Throws UsageError, with the key of config.json, for a model that flowtrain cannot express.
ModelInfo info_of_hugging_face(const Path& folder, bool only_config);

/// Reads the vocabulary and the weights into `model`, which has all else that the ModelInfo gives.
void load_hugging_face(SavedModel& model);

}  // namespace flowtrain
