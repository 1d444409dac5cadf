#pragma once

// ELMo reads each word by its spelling, even one that the vocabulary lacks. From the tokenizer to the batch, such a
// word has a negative id, which leads to its text.

#include <deque>

#include "gpu/token_batch.h"
#include "nodes/vocabulary/vocabulary.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain {

/// Words end to end.
struct RareWords {
  std::string text;
  std::vector<uint32_t> ends;

  size_t bytes() const { return text.size() + ends.size() * sizeof(uint32_t); }
};

/// Appends the ids of a vocabulary of words. The nth of `rare`, from 1, has the id -n.
void encode_with_spelling(const Vocabulary& vocabulary, std::string_view text, std::vector<int32_t>& ids,
                          RareWords& rare);

/// Holds the rare words of the blocks that a pool has records of.
class Spellings {
 public:
  /// The vocabulary must outlive it.
  explicit Spellings(const Vocabulary& vocabulary) : vocabulary_(&vocabulary) {}

  /// Renumbers a block's rare words in `ids`, to tell them from other blocks'. Its records end at the place `end`.
  void keep(RareWords rare, std::vector<int32_t>& ids, uint64_t end);
  /// Forgets the rare words of the blocks that end at `place`, or before it.
  void forget(uint64_t place);
  /// Gives the batch its lexicon, and makes its ids the lexicon's.
  void spell(gpu::TokenBatch& batch) const;

 private:
  struct Block {
    RareWords words;
    uint32_t first = 0;  ///< The number of its first word. Numbers wrap around.
    uint64_t end = 0;
  };

  std::string_view rare_word(int32_t id) const;

  const Vocabulary* vocabulary_;
  std::deque<Block> blocks_;
  uint32_t next_ = 0;
};

}  // namespace flowtrain
