#pragma once

// sacreBLEU's tokenizers.

#include <string>
#include <string_view>

#include "nodes/scoring/scores.h"

namespace flowtrain {

/// As Python splits text.
bool is_python_space(char32_t code);

/// The text with white space between its words. It must have none at its end.
std::u32string tokenize_for_bleu(BleuTokenizer tokenizer, std::u32string text);

/// Chooses a tokenizer by the scripts of a set's targets.
class ScriptCounter {
 public:
  /// Of valid UTF-8.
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
