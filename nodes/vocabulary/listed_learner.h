#pragma once

// This learner makes a vocabulary of words or of characters by counting them.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Lists the words or the characters of the whole pass, from the commonest down. Where there are too many distinct
/// words to count within a bound that `options.sample` sets, it counts those of an even sample.
std::unique_ptr<VocabularyLearner> make_listed_learner(const VocabularyOptions& options, MemoryBudget& budget);
LearningMemory listed_learner_memory(const VocabularyOptions& options);

}  // namespace flowtrain
