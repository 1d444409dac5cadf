#pragma once

// These functions give a vocabulary in the forms that other tools take.

#include "nodes/common/json.h"
#include "nodes/formats/export.h"

namespace flowtrain {

/// The name of each token, by id, as the vocabulary's own library gives it.
std::vector<std::string> token_names(const Vocabulary& vocabulary, const VocabularyOptions& options);

/// A tokenizer.json that gives the vocabulary's ids. Its special tokens put the end token before a text, as a language
/// model reads it. Throws UsageError for a SentencePiece model that the `tokenizers` library cannot follow.
std::string tokenizer_json(const Vocabulary& vocabulary, const VocabularyOptions& options);

/// The `post_processor` of a tokenizer.json that puts this token before a text.
nlohmann::json putting_first(const std::string& name, int32_t id);

/// The tokenizer_config.json that goes with the vocabulary's tokenizer.json.
std::string tokenizer_config_json(const Vocabulary& vocabulary, const VocabularyOptions& options, int64_t length);

}  // namespace flowtrain
