#pragma once

// A SentencePiece model can serve as a job's vocabulary.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Reads a vocabulary from the bytes of a SentencePiece model. Its error completes a sentence that begins with the
/// file's name. The model gains the added tokens of `settings`, the symbols of `options`, and spare rows up to its
/// size.
std::unique_ptr<Vocabulary> parse_sentencepiece(const std::string& content, const VocabularyOptions& options = {},
                                                const PieceSettings& settings = {});

/// The bytes that each SentencePiece vocabulary holds beside its model, however many threads use it.
uint64_t sentencepiece_cache_bytes();

}  // namespace flowtrain
