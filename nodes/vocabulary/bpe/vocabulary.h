#pragma once

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// From a byte-level tokenizer.json, or a checkpoint's vocab.bpe, which holds one. For the first, it also reads the
/// Hugging Face files beside `options.file`. Its errors complete a sentence that begins with the file's name.
std::unique_ptr<Vocabulary> parse_bpe(std::string_view content, const VocabularyOptions& options);

}  // namespace flowtrain
