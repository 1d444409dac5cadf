#pragma once

// These functions read what the files beside a vocabulary say of its use, as `transformers` reads them.

#include "nodes/common/json.h"
#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Reads the JSON object called `name` in the folder of `tokenizer`, or gives an empty one if there is no such file.
/// Its errors complete a sentence that begins with the tokenizer's name.
nlohmann::json json_beside(const Path& tokenizer, const char* name);

/// The chat template that the job or the origin gives, and its variables. It does not load the vocabulary.
ChatSettings read_chat_settings(const VocabularyOptions& options);
/// The conventions of the vocabulary's origin, with the job's chat template. `options.start_token` is not applied.
Conventions read_conventions(const VocabularyOptions& options);

/// The token that the tokenizer of these Hugging Face files puts before a text, or -1.
int32_t start_token_in(const std::map<std::string, std::string>& files);

}  // namespace flowtrain
