#pragma once

// A BPE tokenizer from Hugging Face can serve as a job's vocabulary.

#include <nlohmann/json_fwd.hpp>

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Reads a vocabulary from a tokenizer.json, or from a checkpoint's vocab.bpe, which holds one. For a
/// tokenizer.json, it also reads the Hugging Face files beside `options.file`. Its errors complete a sentence that
/// begins with the file's name.
std::unique_ptr<Vocabulary> parse_bpe(std::string_view content, const VocabularyOptions& options);

/// Makes the vocabulary of a learned tokenizer.json, whose end token has the id 0, and adds the symbols to it.
std::unique_ptr<Vocabulary> learned_bpe(nlohmann::json tokenizer, const std::vector<std::string>& symbols);
/// The tokenizer.json of a vocabulary that one of those two has made.
std::string tokenizer_json_of(const Vocabulary& vocabulary);

}  // namespace flowtrain
