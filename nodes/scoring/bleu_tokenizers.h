#pragma once

// These tokenizers divide text into words for BLEU, as sacreBLEU's do.

#include <string>
#include <string_view>

#include "nodes/scoring/scores.h"

namespace flowtrain {

/// Whether Python splits text at this character, as white space.
bool is_python_space(char32_t code);

/// The text with white space between its words. `text` must have no white space at its end.
std::u32string tokenize_for_bleu(BleuTokenizer tokenizer, std::u32string text);

/// Chooses a tokenizer by the scripts of a set's targets.
class ScriptCounter {
 public:
  /// Counts the scripts of one target, which must be valid UTF-8.
  void add(std::string_view target);
  /// `zh` for Chinese, `char` for Japanese and the other scripts that put no spaces between words, and else `13a`.
  BleuTokenizer choice() const;

 private:
  uint64_t han_ = 0;
  uint64_t kana_ = 0;
  uint64_t other_unspaced_ = 0;
  uint64_t spaced_words_ = 0;
};

}  // namespace flowtrain
