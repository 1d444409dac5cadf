#pragma once

// Normalising is the first step in encoding text with a SentencePiece model.

#include <array>
#include <bit>

#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/sentencepiece/trie.h"

namespace flowtrain::pieces {

/// The bytes of the character that `text` begins with. `text` is not empty.
inline size_t character_length(std::string_view text) {
  return std::min<size_t>(std::max(std::countl_one(static_cast<uint8_t>(text[0])), 1), text.size());
}

/// Rewrites text as a model's normaliser does, but with a plain space wherever that writes its mark. Thread-safe.
class Normalizer {
 public:
  /// So many bytes may be read past the end of a result.
  static constexpr size_t padding = 32;

  explicit Normalizer(const ModelFile& model);

  /// Returns the normalised text. It lies in `buffer`, which grows as needed and never shrinks. A `bare` text gets no
  /// space before it.
  std::string_view normalize(std::string_view text, std::string& buffer, bool bare = false) const;

 private:
  /// Removes the user's symbol, the longest rule's match or the one character that `text` begins with, and gives what
  /// it becomes.
  std::string_view take_rewritten(std::string_view& text) const;
  /// Moves `node` along the rules' trie, if it has that byte.
  bool step(uint32_t& node, uint8_t byte) const;
  /// What the rule that ends at the node writes, or null.
  const char* replacement_at(uint32_t node) const;

  Trie symbols_;                 ///< The user-defined pieces, which no rule rewrites.
  std::vector<uint32_t> rules_;  ///< A double array in the layout of darts-clone.
  std::string replacements_;     ///< The texts that the rules write, each ended by a NUL.
  /// Which bytes are ASCII that stays as it is when ASCII follows it.
  std::array<bool, 256> plain_{};
  bool space_before_;
  bool space_after_;
  bool remove_extra_spaces_;
};

}  // namespace flowtrain::pieces
