#pragma once

// Defines a batch of token ids on the host, as a replica takes it, and how it is divided among devices.

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace flowtrain::gpu {

/// Token sequences end to end in host memory.
struct PackedTokens {
  std::vector<int32_t> ids;
  std::vector<int32_t> offsets{0};  ///< Sequence s is ids[offsets[s]] up to ids[offsets[s + 1]].

  int64_t count() const { return std::ssize(offsets) - 1; }
  int64_t length(int64_t sequence) const { return offsets[sequence + 1] - offsets[sequence]; }
  std::span<const int32_t> operator[](int64_t sequence) const {
    return std::span(ids).subspan(offsets[sequence], length(sequence));
  }
  size_t bytes() const { return (ids.size() + offsets.size()) * sizeof(int32_t); }

  /// Closes the sequence whose ids were just appended.
  void end_sequence() { offsets.push_back(static_cast<int32_t>(ids.size())); }
  void add(std::span<const int32_t> sequence) {
    ids.insert(ids.end(), sequence.begin(), sequence.end());
    end_sequence();
  }
};

/// The distinct words of a batch, for a model that reads their spelling.
struct Lexicon {
  // The numbers of a lexicon's first two words, which have no spelling. A batch's records end with `sentence_end`.
  static constexpr int32_t sentence_start = 0;
  static constexpr int32_t sentence_end = 1;

  PackedTokens spellings;       ///< The bytes of each word.
  std::vector<int32_t> tokens;  ///< Each word's id in the vocabulary.
};

/// The global batch of one optimizer step. No sequence is empty.
struct TokenBatch {
  PackedTokens source;  ///< One sequence for each of `target`, or none for a language model.
  PackedTokens target;
  /// The token before each target sequence. The model reads it, then the targets but the last.
  std::vector<int32_t> starts;
  /// Empty, or for each sequence how many of its first targets are a prompt: read, but not scored.
  std::vector<int32_t> unscored;

  /// Empty, or for each target its weight in the loss, which is 0 or 1. It takes the place of `unscored`.
  std::vector<uint8_t> scored;
  /// The number of lanes in a stream, or 0 for a batch that is no stream. In a stream, sequence s is the next stretch
  /// of lane s, and the last lanes may have ended.
  int64_t lanes = 0;
  bool continues = false;  ///< The lanes go on from the batch before.
  /// For a model that also reads backwards: what it reads of each lane, from the lane's end. Each has one token more
  /// than its target. Without them, it reads the batch's own sequences from their ends.
  PackedTokens mirror;
  Lexicon words;  ///< Unless it is empty, the batch's ids number these words, not the vocabulary's.
  /// For guided alignment, a list for each sequence, or none. A link is two numbers: a place in the target, and one in
  /// the source. The links are in order, and none is there twice.
  PackedTokens links;

  /// Whether the target at this place in `target.ids`, which lies in this sequence, is scored.
  bool scores(int64_t sequence, int64_t place) const {
    if (!scored.empty()) return scored[place] != 0;
    return unscored.empty() || place - target.offsets[sequence] >= unscored[sequence];
  }
  /// The number of target tokens that are scored.
  int64_t target_tokens() const {
    if (!scored.empty()) return std::accumulate(scored.begin(), scored.end(), int64_t{0});
    return std::ssize(target.ids) - std::accumulate(unscored.begin(), unscored.end(), int64_t{0});
  }
  size_t bytes() const {
    return source.bytes() + target.bytes() + mirror.bytes() + words.spellings.bytes() + links.bytes() + scored.size() +
           (starts.size() + unscored.size() + words.tokens.size()) * sizeof(int32_t);
  }
};

/// Some consecutive sequences of a batch.
struct Share {
  int64_t first = 0;
  int64_t last = 0;  ///< One past the end.
};

inline Share lanes_of(int64_t lanes, int64_t index, int64_t count) {
  return {lanes * index / count, lanes * (index + 1) / count};
}
/// Share `index` of the `count` into which a batch divides, which are about even in tokens. A stream's lanes always go
/// to the same share.
Share share_of(const TokenBatch& batch, int64_t index, int64_t count);

}  // namespace flowtrain::gpu
