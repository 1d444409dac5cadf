#include "nodes/training/text_scores.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "nodes/corpus/utf8.h"

namespace flowtrain {
namespace {

using Text = std::u32string;
using TextView = std::u32string_view;

/// As Python splits text.
bool is_space(char32_t code) { return is_white_space(code) || (code >= 0x1c && code <= 0x1f); }
bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }
bool is_stop(char32_t code) { return code == '.' || code == ','; }

/// Without white space at its end.
Text characters_of(std::string_view utf8) {
  Text text;
  while (!utf8.empty()) text += take_character(utf8);
  while (!text.empty() && is_space(text.back())) text.pop_back();
  return text;
}

std::vector<TextView> split(TextView text) {
  std::vector<TextView> words;
  for (const auto* start = text.begin(); (start = std::find_if_not(start, text.end(), is_space)) != text.end();) {
    start = words.emplace_back(start, std::find_if(start, text.end(), is_space)).end();
  }
  return words;
}

void replace_all(Text& text, TextView from, TextView to) {
  for (size_t at = 0; (at = text.find(from, at)) != Text::npos; at += to.size()) text.replace(at, from.size(), to);
}

/// Puts spaces around one character of each pair that matches. As in a regular expression, pairs do not overlap.
template <class Matches>
Text set_apart(const Text& text, size_t which, const Matches& matches) {
  Text result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (at + 1 == text.size() || !matches(text[at], text[at + 1])) {
      result += text[at];
      continue;
    }
    result += which == 0 ? Text{' ', text[at], ' ', text[at + 1]} : Text{text[at], ' ', text[at + 1], ' '};
    ++at;
  }
  return result;
}

/// The tokenization of NIST's mteval-v13a.
Text tokenize_13a(Text text) {
  constexpr std::array<std::array<TextView, 2>, 6> replacements{
      {{U"<skipped>", U""}, {U"-\n", U""}, {U"&quot;", U"\""}, {U"&amp;", U"&"}, {U"&lt;", U"<"}, {U"&gt;", U">"}}};
  for (const auto& [from, to] : replacements) replace_all(text, from, to);
  Text spaced = U" ";
  for (const char32_t code : text) {
    const bool symbol = TextView(U" !\"#$%&()*+/:;<=>?@[\\]^_`{|}~").find(code) != TextView::npos;
    spaced += symbol ? Text{' ', code, ' '} : Text{code};
  }
  spaced = set_apart(spaced + U" ", 1, [](char32_t a, char32_t b) { return !is_digit(a) && is_stop(b); });
  spaced = set_apart(spaced, 0, [](char32_t a, char32_t b) { return is_stop(a) && !is_digit(b); });
  return set_apart(spaced, 1, [](char32_t a, char32_t b) { return is_digit(a) && b == '-'; });
}

TextScorer::Counts count_ngrams(TextView output, TextView reference, size_t length) {
  TextScorer::Counts counts;
  std::unordered_map<TextView, int> unmatched;
  for (; counts.reference + length <= reference.size(); ++counts.reference)
    ++unmatched[reference.substr(counts.reference, length)];
  for (; counts.output + length <= output.size(); ++counts.output) {
    const auto found = unmatched.find(output.substr(counts.output, length));
    if (found != unmatched.end() && found->second-- > 0) ++counts.shared;
  }
  return counts;
}

void add_to(TextScorer::Counts& total, const TextScorer::Counts& counts) {
  total = {total.output + counts.output, total.reference + counts.reference, total.shared + counts.shared};
}

double ratio(uint64_t part, uint64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

}  // namespace

void TextScorer::add(std::string_view output, std::string_view reference) {
  std::array texts{characters_of(output), characters_of(reference)};
  ++pairs_;
  matches_ += split(texts[0]) == split(texts[1]) ? 1 : 0;

  // With a number for each word, words are counted as characters are.
  const std::array tokenized{tokenize_13a(texts[0]), tokenize_13a(texts[1])};
  std::unordered_map<TextView, char32_t> numbers;
  std::array<Text, 2> words;
  for (size_t side = 0; side < 2; ++side) {
    for (const TextView word : split(tokenized[side]))
      words[side] += numbers.try_emplace(word, numbers.size()).first->second;
    std::erase_if(texts[side], is_space);
  }
  for (size_t order = 0; order < words_.size(); ++order)
    add_to(words_[order], count_ngrams(words[0], words[1], order + 1));
  for (size_t order = 0; order < std::min(characters_.size(), texts[1].size()); ++order) {
    add_to(characters_[order], count_ngrams(texts[0], texts[1], order + 1));
  }
}

TextScore TextScorer::score() const {
  return {.exact_match = pairs_ == 0 ? 0 : ratio(matches_, pairs_), .bleu = bleu(), .chrf = chrf()};
}

double TextScorer::bleu() const {
  if (words_.front().shared == 0 || words_.back().output == 0) return 0;
  double log_precisions = 0;
  uint64_t smoothing = 1;
  for (const Counts& counts : words_) {
    if (counts.shared == 0) smoothing *= 2;
    log_precisions +=
        std::log(counts.shared > 0 ? ratio(counts.shared, counts.output) : ratio(1, smoothing * counts.output));
  }
  const double log_brevity = std::min(0.0, 1 - ratio(words_.front().reference, words_.front().output));
  return 100 * std::exp(log_brevity + log_precisions / static_cast<double>(words_.size()));
}

double TextScorer::chrf() const {
  constexpr double beta_squared = 4;
  double precision = 0;
  double recall = 0;
  int orders = 0;
  for (const Counts& counts : characters_) {
    if (counts.output == 0 || counts.reference == 0) continue;
    precision += ratio(counts.shared, counts.output);
    recall += ratio(counts.shared, counts.reference);
    ++orders;
  }
  if (precision + recall == 0) return 0;
  return 100 * (1 + beta_squared) * precision * recall / (beta_squared * precision + recall) / orders;
}

}  // namespace flowtrain
