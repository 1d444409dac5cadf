#pragma once

// Vocabularies that are a plain list of words or of characters.

#include "nodes/batching/vocabulary.h"

namespace flowtrain {

/// From a checkpoint's vocab.json, or from text with a token on each line.
/// Its errors complete a sentence that begins with the file's name.
std::unique_ptr<Vocabulary> parse_listed(VocabularyOptions::Kind kind, std::string_view content);

/// Counts the tokens of the whole pass, and lists them from the commonest down.
std::unique_ptr<VocabularyLearner> make_listed_learner(const VocabularyOptions& options, MemoryBudget& budget);

}  // namespace flowtrain
