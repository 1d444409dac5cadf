#pragma once

// This is flowtrain's own fast encoder for SentencePiece models.

#include "nodes/vocabulary/sentencepiece/normalizer.h"
#include "nodes/vocabulary/sentencepiece/splitter.h"
#include "nodes/vocabulary/sentencepiece/word_cache.h"

namespace flowtrain::pieces {

/// Gives the ids that the SentencePiece library gives, without the offsets and strings that take most of its time.
/// It normalises a text, cuts it at the spaces that no piece reaches across, and splits each word or recalls its split.
/// Thread-safe, with no lock.
class PieceEncoder {
 public:
  /// Whether it can encode for `model`. It takes unigram and BPE models, except with settings that `spm_train` never
  /// writes.
  static bool supports(const ModelFile& model);

  explicit PieceEncoder(const ModelFile& model);

  /// Appends the ids of valid UTF-8. A `bare` text gets no space before it.
  void encode(std::string_view text, std::vector<int32_t>& ids, bool bare = false) const;
  /// As `encode`, but draws the split, from the distribution of the library's SampleEncode over all splits.
  void sample(std::string_view text, PieceSampler& sampler, std::vector<int32_t>& ids, bool bare = false) const;

 private:
  /// What a word's ids depend on, of the words before it.
  struct Sentence {
    float score = 0;
    bool after_unknown = false;
  };

  size_t first_word_length(std::string_view text) const;
  /// For a word that is too long to split whole, gives the length of a prefix that no piece reaches out of, or else the
  /// word's length.
  size_t first_stretch_length(std::string_view word) const;
  /// Appends as many of `pieces` as cover the word, with unknown characters as bytes, or else a run of them as one id.
  void append(std::string_view word, const int32_t* pieces, Sentence& sentence, std::vector<int32_t>& ids) const;

  Normalizer normalizer_;
  PieceTable table_;
  std::unique_ptr<Splitter> splitter_;
  std::vector<int32_t> byte_ids_;  ///< Empty without byte fallback.
  bool space_ends_word_;
  /// Which bytes some piece has just before a space, or just after one where spaces end words.
  std::array<bool, 256> joins_space_{};
  mutable WordCache cache_;
};

}  // namespace flowtrain::pieces
