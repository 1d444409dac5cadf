#include "nodes/vocabulary/bpe/pattern.h"

#include <array>
#include <optional>
#include <stdexcept>

#include "nodes/common/text/utf8.h"

namespace flowtrain::bpe {
namespace {

bool compiles(std::string_view pattern) try {
  const Regex regex(pattern);
  return true;
} catch (const std::invalid_argument&) {
  return false;
}

/// Rewrites what the two libraries read differently. PCRE2's `\s` has U+180E, and its scripts have the characters that
/// they share with others.
std::string in_pcre2_syntax(std::string_view pattern) {
  std::string result;
  for (bool in_class = false; !pattern.empty();) {
    size_t length = pattern[0] == '\\' ? 2 : 1;
    std::string item(pattern.substr(0, length));
    if (in_class && (pattern.starts_with("&&") || (item == "[" && !pattern.starts_with("[:"))))
      throw std::invalid_argument("it has one class of characters within another");
    if (item == "\\h" || item == "\\H") throw std::invalid_argument("it has " + item);
    if (in_class && pattern.starts_with("[:") && pattern.find(":]") != std::string_view::npos)
      item = pattern.substr(0, length = pattern.find(":]") + 2);
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == "\\s" || item == "\\S") item = item == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    if (const size_t close = pattern.find('}');
        (item == "\\p" || item == "\\P") && close != std::string_view::npos && close > 3) {
      const std::string script = item + "{sc=" + std::string(pattern.substr(3, close - 2));
      length = close + 1;
      item = compiles(script) ? script : pattern.substr(0, length);
    }
    result += item;
    pattern.remove_prefix(std::min(length, pattern.size()));
  }
  return result;
}

}  // namespace

SplitPattern::SplitPattern(std::string pattern, const Options& options)
    : text_(std::move(pattern)),
      options_(options),
      regex_(options.literal ? text_ : in_pcre2_syntax(text_), {.literal = options.literal, .multiline = true}) {}

void SplitPattern::cut(std::string_view text, std::vector<std::string_view>& parts) const {
  std::optional<bool> last_matched;
  const auto add = [&](std::string_view part, bool matched) {
    matched = matched != options_.invert;
    const Behavior behavior = options_.behavior;
    const bool joins = behavior == Behavior::merged_with_previous ? last_matched == false && matched
                       : behavior == Behavior::merged_with_next
                           ? last_matched == true && !matched
                           : behavior == Behavior::contiguous && last_matched == matched;
    last_matched = matched;
    if (joins) {
      parts.back() = {parts.back().data(), parts.back().size() + part.size()};
    } else if (!matched || behavior != Behavior::removed) {
      parts.push_back(part);
    }
  };
  size_t done = 0;
  bool searches = !text.empty();
  try {
    regex_.for_each(text, [&](const Regex::Match& match) {
      if (!searches) return;
      if (match.begin() > done) add(text.substr(done, match.begin() - done), false);
      add(match[0], true);
      done = match.end();
      // No search begins at the text's end.
      std::string_view rest = text.substr(done);
      if (match[0].empty() && !rest.empty()) take_character(rest);
      searches = !rest.empty();
    });
  } catch (const Regex::TooCostly& error) {
    throw std::runtime_error(std::string("the tokenizer's split pattern fails on a text: ") + error.what() +
                             ".\n  Leave out texts that are so long, with filter.max_words.");
  }
  if (done < text.size()) add(text.substr(done), false);
}

}  // namespace flowtrain::bpe
