#pragma once

// A Split pre-tokenizer cuts text by a pattern that the tokenizer.json gives.

#include <cstdint>

#include <memory>
#include <string>
#include <string_view>
#include <vector>
#include "nodes/common/text/regex.h"

namespace flowtrain::bpe {

/// Cuts text as the `tokenizers` library's Split does. Thread-safe.
class SplitPattern {
 public:
  /// What becomes of a match, under the library's names.
  enum class Behavior : std::uint8_t { isolated, removed, merged_with_previous, merged_with_next, contiguous };
  struct Options {
    bool literal = false;  ///< The pattern is a plain string.
    Behavior behavior = Behavior::isolated;
    bool invert = false;  ///< What lies between matches counts as the matches.
  };

  /// `pattern` is in Oniguruma's syntax. Throws std::invalid_argument, with the cause, if it cannot be followed.
  SplitPattern(std::string pattern, const Options& options);

  /// Appends the parts of valid UTF-8. Throws if the pattern backtracks without end.
  void cut(std::string_view text, std::vector<std::string_view>& parts) const;
  const std::string& text() const { return text_; }
  const Options& options() const { return options_; }

 private:
  std::string text_;
  Options options_;
  Regex regex_;
};

}  // namespace flowtrain::bpe
