#pragma once

// The pre-tokenizers of byte-level BPE cut text into the words that merges stay within.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>
#include "nodes/vocabulary/bpe/pattern.h"

namespace flowtrain::bpe {

enum class Cut : std::uint8_t {
  each_digit,
  runs_of_digits,
  gpt2,    ///< 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
  llama3,  ///< `llama3_pattern`
  qwen2,   ///< `qwen2_pattern`
  pattern  ///< Any other pattern, which takes a slower path.
};

struct CutStep {
  Cut cut = Cut::gpt2;
  std::shared_ptr<const SplitPattern> pattern;  ///< Only for `Cut::pattern`.
};

inline constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

inline constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// Appends the words of valid UTF-8. Each cut works within the parts that the one before leaves.
void cut_words(std::string_view text, std::span<const CutStep> cuts, std::vector<std::string_view>& words);

}  // namespace flowtrain::bpe
