#pragma once

// Aligners link words, and attention links tokens. This class leads from the one to the other.

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Finds the words of a text among its tokens, by the spaces that those stand for. Thread-safe.
class TokenWords {
 public:
  /// Some consecutive tokens.
  struct Range {
    int32_t begin = 0;
    int32_t end = 0;
  };

  explicit TokenWords(const Vocabulary& vocabulary);

  /// Sets `words` to the tokens of each word that `ids` spell. A token that is only space goes with the next word.
  void find(std::span<const int32_t> ids, std::vector<Range>& words) const;

 private:
  struct Shape {
    uint16_t words = 0;  ///< How many words the token has a part of.
    bool space_before = false;
    bool space_after = false;
  };

  std::vector<Shape> shapes_;
};

}  // namespace flowtrain
