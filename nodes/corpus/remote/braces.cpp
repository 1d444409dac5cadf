#include "nodes/corpus/remote/braces.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/remote/object.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain::remote {
namespace {

using Texts = std::vector<std::string>;

[[noreturn]] void refuse_braces() {
  throw UsageError(fmt::format(
      "the address has more than {} pairs of braces, or they stand for more than {} names.\n  Name the files in parts.",
      limits::depth, grouped(limits::brace_choices)));
}

Texts numbers_in_range(std::string_view inside) {
  const size_t dots = inside.find("..");
  if (dots == std::string_view::npos) return {};
  const std::optional<uint64_t> first = whole_number(inside.substr(0, dots));
  const std::optional<uint64_t> last = whole_number(inside.substr(dots + 2));
  if (!first || !last || *last < *first) return {};
  if (*last - *first >= limits::brace_choices) refuse_braces();
  Texts numbers;
  for (uint64_t number = *first; number <= *last; ++number)
    numbers.push_back(fmt::format("{:0{}}", number, inside[0] == '0' ? dots : 1));
  return numbers;
}

/// Returns the choices of the pair that opens at `open`, and sets `close` to its end. There are none if it is text.
Texts choices_at(const std::string& pattern, size_t open, size_t& close) {
  Texts choices;
  size_t start = open + 1;
  int depth = 0;
  for (close = start; close < pattern.size(); ++close) {
    const char letter = pattern[close];
    if (depth == 0 && (letter == ',' || letter == '}')) {
      choices.push_back(pattern.substr(start, close - start));
      start = close + 1;
      if (letter == '}') return choices.size() > 1 ? choices : numbers_in_range(choices[0]);
    }
    depth += letter == '{' ? 1 : letter == '}' ? -1 : 0;
  }
  return {};
}

void add_choices(const std::string& pattern, size_t from, Texts& texts) {
  for (size_t open = from; (open = pattern.find('{', open)) != std::string::npos; ++open) {
    size_t close = 0;
    const Texts choices = choices_at(pattern, open, close);
    for (const std::string& choice : choices)
      add_choices(std::string(pattern).replace(open, close + 1 - open, choice), open, texts);
    if (!choices.empty()) return;
  }
  if (texts.size() == limits::brace_choices) refuse_braces();
  texts.push_back(pattern);
}

}  // namespace

std::vector<std::string> brace_choices(const std::string& pattern) {
  if (std::ranges::count(pattern, '{') > limits::depth) refuse_braces();
  Texts texts;
  add_choices(pattern, 0, texts);
  std::ranges::sort(texts, naturally_before);
  texts.erase(std::ranges::unique(texts).begin(), texts.end());
  return texts;
}

}  // namespace flowtrain::remote
