#pragma once

// A byte-level BPE is learned from an even sample of the training data, with GPT-2's way of cutting words.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

std::unique_ptr<VocabularyLearner> make_bpe_learner(const VocabularyOptions& options, MemoryBudget& budget);
LearningMemory bpe_learner_memory(const VocabularyOptions& options);

}  // namespace flowtrain
