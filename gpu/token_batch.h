#pragma once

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

/// The global batch of one optimizer step. No sequence is empty.
struct TokenBatch {
  PackedTokens source;  ///< One sequence for each of `target`, or none for a language model.
  PackedTokens target;
  /// The token before each target sequence. The model reads it, then the targets but the last.
  std::vector<int32_t> starts;
  /// Empty, or for each sequence how many of its first targets are a prompt: read, but not scored.
  std::vector<int32_t> unscored;

  /// Those that are scored.
  int64_t target_tokens() const {
    return std::ssize(target.ids) - std::accumulate(unscored.begin(), unscored.end(), int64_t{0});
  }
  size_t bytes() const { return source.bytes() + target.bytes() + (starts.size() + unscored.size()) * sizeof(int32_t); }
};

/// Some consecutive sequences of a batch.
struct Share {
  int64_t first = 0;
  int64_t last = 0;  ///< One past the end.
};

}  // namespace flowtrain::gpu
