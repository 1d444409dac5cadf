#include "nodes/scoring/text_scores.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "nodes/common/text/utf8.h"
#include "nodes/scoring/bleu_tokenizers.h"

namespace flowtrain {
namespace {

using Text = std::u32string;
using TextView = std::u32string_view;

/// Decodes UTF-8 into code points, and drops trailing white space.
Text characters_of(std::string_view utf8) {
  Text text;
  while (!utf8.empty()) text += take_character(utf8);
  while (!text.empty() && is_python_space(text.back())) text.pop_back();
  return text;
}

std::vector<TextView> split(TextView text) {
  std::vector<TextView> words;
  for (const auto* start = text.begin();
       (start = std::find_if_not(start, text.end(), is_python_space)) != text.end();) {
    start = words.emplace_back(start, std::find_if(start, text.end(), is_python_space)).end();
  }
  return words;
}

/// How often each n-gram of one length occurs.
using Ngrams = std::unordered_map<TextView, int>;

Ngrams ngrams_of(TextView text, size_t length) {
  Ngrams ngrams;
  for (size_t start = 0; start + length <= text.size(); ++start) ++ngrams[text.substr(start, length)];
  return ngrams;
}

uint64_t count_of(size_t text_length, size_t length) { return text_length + 1 - std::min(text_length + 1, length); }

uint64_t count_shared(const Ngrams& output, const Ngrams& reference) {
  uint64_t shared = 0;
  for (const auto& [ngram, count] : output) {
    if (const auto found = reference.find(ngram); found != reference.end()) shared += std::min(count, found->second);
  }
  return shared;
}

void add_to(TextScorer::Counts& total, const TextScorer::Counts& counts) {
  total = {total.output + counts.output, total.reference + counts.reference, total.shared + counts.shared};
}

double ratio(uint64_t part, uint64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

double chrf_of(std::span<const TextScorer::Counts> orders) {
  constexpr double beta_squared = 4;
  double precision = 0;
  double recall = 0;
  int used = 0;
  for (const TextScorer::Counts& counts : orders) {
    if (counts.output == 0 || counts.reference == 0) continue;
    precision += ratio(counts.shared, counts.output);
    recall += ratio(counts.shared, counts.reference);
    ++used;
  }
  if (precision + recall == 0) return 0;
  precision /= used;
  recall /= used;
  return 100 * ((1 + beta_squared) * precision * recall / (beta_squared * precision + recall));
}

}  // namespace

void TextScorer::add(std::string_view output, std::span<const std::string_view> references) {
  std::vector<Text> texts{characters_of(output)};
  std::ranges::transform(references, std::back_inserter(texts), characters_of);
  ++pairs_;
  const auto matches = [&](const Text& reference) { return split(reference) == split(texts[0]); };
  matches_ += std::any_of(texts.begin() + 1, texts.end(), matches) ? 1 : 0;
  add_words(texts);
  add_characters(std::move(texts));
}

/// Adds one output's BLEU counts. An n-gram's count is clipped to its highest count in any one reference. The reference
/// length is the one nearest to the output's, and the shorter one in a tie.
void TextScorer::add_words(const std::vector<Text>& texts) {
  // With a number for each word, words are counted as characters are.
  std::unordered_map<Text, char32_t> numbers;
  std::vector<Text> words(texts.size());
  for (size_t index = 0; index < texts.size(); ++index) {
    const Text tokenized = tokenize_for_bleu(tokenizer_, texts[index]);
    for (const TextView word : split(tokenized))
      words[index] += numbers.try_emplace(Text(word), numbers.size()).first->second;
  }
  const std::span<const Text> references = std::span(words).subspan(1);
  const size_t nearest = std::ranges::min_element(references, {}, [&](const Text& reference) {
                           return std::pair(std::abs(std::ssize(reference) - std::ssize(words[0])), reference.size());
                         })->size();
  for (size_t length = 1; length <= words_.size(); ++length) {
    Ngrams most;
    for (const Text& reference : references) {
      for (const auto& [ngram, count] : ngrams_of(reference, length)) most[ngram] = std::max(most[ngram], count);
    }
    add_to(words_[length - 1], {count_of(words[0].size(), length), count_of(nearest, length),
                                count_shared(ngrams_of(words[0], length), most)});
  }
}

/// The reference that gives this output the best score counts.
void TextScorer::add_characters(std::vector<Text> texts) {
  for (Text& text : texts) std::erase_if(text, is_python_space);
  decltype(characters_) best{};
  double best_score = -1;
  for (const Text& reference : std::span(texts).subspan(1)) {
    decltype(characters_) own{};
    for (size_t length = 1; length <= std::min(own.size(), reference.size()); ++length) {
      own[length - 1] = {count_of(texts[0].size(), length), count_of(reference.size(), length),
                         count_shared(ngrams_of(texts[0], length), ngrams_of(reference, length))};
    }
    if (chrf_of(own) <= best_score) continue;
    best_score = chrf_of(own);
    best = own;
  }
  for (size_t order = 0; order < best.size(); ++order) add_to(characters_[order], best[order]);
}

bool has_four_words(BleuTokenizer tokenizer, std::string_view text) {
  return split(tokenize_for_bleu(tokenizer, characters_of(text))).size() >= 4;
}

TextScore TextScorer::score() const {
  return {.exact_match = pairs_ == 0 ? 0 : ratio(matches_, pairs_), .bleu = bleu(), .chrf = chrf_of(characters_)};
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

}  // namespace flowtrain
