#pragma once

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// From the bytes of a SentencePiece model. Its error completes a sentence that begins with the file's name.
std::unique_ptr<Vocabulary> parse_sentencepiece(const std::string& content);

/// What each one holds beside its model, however many threads use it.
uint64_t sentencepiece_cache_bytes();

}  // namespace flowtrain
