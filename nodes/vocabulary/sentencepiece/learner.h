#pragma once

// This learner makes a SentencePiece vocabulary from the training data.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Learns a unigram model from a bounded sample of the whole pass.
std::unique_ptr<VocabularyLearner> make_sentencepiece_learner(const VocabularyOptions& options, MemoryBudget& budget);
LearningMemory sentencepiece_learner_memory(const VocabularyOptions& options);

}  // namespace flowtrain
