#pragma once

// A BPE tokenizer from Hugging Face can serve as a job's vocabulary.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Reads a vocabulary from a tokenizer.json, or from a checkpoint's vocab.bpe, which holds one. For a
/// tokenizer.json, it also reads the Hugging Face files beside `options.file`. Its errors complete a sentence that
/// begins with the file's name.
std::unique_ptr<Vocabulary> parse_bpe(std::string_view content, const VocabularyOptions& options);

}  // namespace flowtrain
