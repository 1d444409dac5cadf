#pragma once

#include "gpu/random.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {

/// An even sample of a corpus of any size, as passages short enough for SentencePiece's trainer.
/// It keeps the passages whose hash is under a threshold, which falls until they fit, so it depends on the records
/// and their numbers alone.
class TextSample {
 public:
  static constexpr size_t longest_passage = 4000;

  explicit TextSample(size_t most_bytes) : most_bytes_(most_bytes) {}

  void add(const RecordBlock& block);

  size_t size() const { return passages_.size(); }
  std::string_view operator[](size_t passage) const {
    return std::string_view(text_).substr(passages_[passage].start, passages_[passage].length);
  }
  size_t bytes() const { return text_.size() + passages_.size() * sizeof(Passage); }

 private:
  struct Passage {
    uint64_t hash = 0;
    uint32_t start = 0;
    uint32_t length = 0;
  };

  void offer(std::string_view passage, uint64_t hash);
  void thin();

  size_t most_bytes_;
  uint64_t threshold_ = UINT64_MAX;
  std::string text_;
  std::vector<Passage> passages_;
};

}  // namespace flowtrain
