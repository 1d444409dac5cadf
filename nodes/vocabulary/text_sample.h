#pragma once

// A sample bounds the text that a vocabulary is learned from.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// An even sample of one side of a corpus of any size, as passages short enough for SentencePiece's trainer.
/// It keeps the passages whose hash is under a threshold, which falls until they fit, so it depends on the records
/// and their numbers alone, and not on the order in which they come.
class TextSample {
 public:
  static constexpr size_t longest_passage = 4000;

  /// `most_bytes` must be below 4 GiB.
  explicit TextSample(size_t most_bytes, VocabularySide side = VocabularySide::both);

  void add(const RecordBlock& block);
  /// Drops about an eighth of the passages.
  void thin();

  size_t size() const { return passages_.size(); }
  /// The text of a passage. Passages are numbered in the order in which they came.
  std::string_view operator[](size_t passage) const {
    return std::string_view(text_).substr(passages_[passage].start, passages_[passage].length);
  }
  /// The places of the passages, in the order of the files.
  std::vector<uint32_t> file_order() const;

  size_t bytes() const { return text_.size() + passages_.size() * sizeof(Passage); }
  /// The most bytes that the sample has held, since thinning does not give memory back.
  size_t most_bytes_held() const { return threshold_ == UINT64_MAX ? bytes() : most_bytes_; }
  /// About how much of the corpus it holds, from 0 to 1.
  double share() const { return static_cast<double>(threshold_) * 0x1p-64; }

 private:
  struct Passage {
    uint64_t record = 0;
    uint32_t start = 0;
    uint32_t part : 20 = 0;  ///< Its place in the record.
    uint32_t length : 12 = 0;
  };

  bool keeps(const Passage& passage) const;

  size_t most_bytes_;
  VocabularySide side_;
  uint64_t threshold_ = UINT64_MAX;
  std::string text_;
  std::vector<Passage> passages_;
};

}  // namespace flowtrain
