#pragma once

// Splitters divide a normalised word into a SentencePiece model's pieces, by the unigram or the BPE algorithm.

#include <memory>

#include "nodes/vocabulary/piece_sampler.h"
#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/sentencepiece/trie.h"

namespace flowtrain::pieces {

/// A model's pieces as they match normalised text.
struct PieceTable {
  struct Entry {
    double score = 0;  ///< What the piece adds to the score of a unigram path.
    uint32_t length = 0;
    bool user_defined = false;
  };

  explicit PieceTable(const ModelFile& model);

  std::vector<Entry> entries;  ///< One for each piece, by id.
  Trie trie;
  int32_t unknown = 0;
};

/// The pieces that normalised text can hold, as it spells them.
std::vector<Trie::Key> matching_pieces(const ModelFile& model);

/// Splits a word, which is any stretch of normalised text that no piece can reach out of. Thread-safe.
class Splitter {
 public:
  virtual ~Splitter() = default;

  /// Sets `ids`, with the unknown id once for each character that no piece covers. `score` is the sum for the pieces
  /// before the word in its sentence. Returns a bound: after any score of smaller magnitude, the ids are the same.
  virtual float split(std::string_view word, float score, std::vector<int32_t>& ids) const = 0;
  /// Sets `ids` to a split that is drawn at random. A user's symbol stays whole.
  virtual void sample(std::string_view word, PieceSampler& sampler, std::vector<int32_t>& ids) const = 0;
};

/// Chooses the pieces with the highest sum of scores. `table` must outlive it.
std::unique_ptr<Splitter> make_unigram_splitter(const PieceTable& table);
/// Joins neighbours, those that make the piece with the highest score first. `table` must outlive it.
std::unique_ptr<Splitter> make_bpe_splitter(const PieceTable& table);

/// Working memory that a thread keeps between calls, unless the text is long.
template <class Memory>
class ThreadMemory {
 public:
  explicit ThreadMemory(size_t text_bytes) : memory_(text_bytes > 4096 ? own_ : kept()) {}

  Memory& operator*() { return memory_; }

 private:
  static Memory& kept() {
    thread_local Memory memory;
    return memory;
  }

  Memory own_;
  Memory& memory_;
};

}  // namespace flowtrain::pieces
