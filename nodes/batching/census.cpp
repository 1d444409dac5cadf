#include "nodes/batching/census.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/vocabulary/listed_vocabulary.h"

namespace flowtrain {
namespace {

constexpr size_t most_examples = 5;
constexpr double tolerable_share = 0.01;
constexpr double large_loss = 0.2;

double share(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

void add_to(uint64_t& sum, uint64_t more, double weight) { sum += std::llround(static_cast<double>(more) * weight); }

void add_example(std::vector<std::string>& examples, std::string_view word) {
  if (examples.size() < most_examples && std::ranges::count(examples, word) == 0) examples.emplace_back(word);
}

/// Whether the vocabulary loses some of the word.
bool lacks(const Vocabulary& vocabulary, std::string_view word) {
  std::vector<int32_t> ids;
  vocabulary.encode(word, ids);
  const auto unknown = static_cast<uint64_t>(std::ranges::count(ids, vocabulary.unknown_token()));
  return unknown > 0 && vocabulary.loss_of(word, ids, unknown).tokens > 0;
}

/// Of the text's start. A long word, as text without spaces makes, is shown by one of its short stretches.
void find_example(const Vocabulary& vocabulary, std::string_view text, std::vector<std::string>& examples) {
  constexpr size_t searched = 4096;
  constexpr size_t longest = 30;
  const auto start_of = [](std::string_view whole, size_t most) {
    while (most < whole.size() && continues_character(whole[most])) --most;
    return whole.substr(0, most);
  };
  bool found = false;
  for_each_word(start_of(text, searched), [&](std::string_view word) {
    for (std::string_view part; !found && !word.empty(); word.remove_prefix(part.size())) {
      part = start_of(word, longest);
      found = lacks(vocabulary, part);
      if (found) add_example(examples, part);
    }
  });
}

/// One unknown piece may hide a whole line, so the share of the text counts where that is larger.
double lost_share(const Coverage& side) {
  return std::max(share(side.loss.tokens, side.tokens), std::min(1.0, share(side.loss.bytes, side.bytes)));
}

}  // namespace

void Coverage::add(const Vocabulary& vocabulary, std::string_view text, std::span<const int32_t> ids) {
  tokens += ids.size();
  bytes += text.size();
  const int32_t unknown_id = vocabulary.unknown_token();
  const auto count =
      static_cast<uint64_t>(std::ranges::count_if(ids, [=](int32_t id) { return id == unknown_id || id < 0; }));
  if (count == 0) return;
  unknown += count;
  const Vocabulary::Loss more = vocabulary.loss_of(text, ids, count);
  // Looking is slow, so only a block's first few such texts are searched.
  if (more.tokens > 0 && loss.tokens < 8 * most_examples && examples.size() < most_examples)
    find_example(vocabulary, text, examples);
  loss = {loss.tokens + more.tokens, loss.bytes + more.bytes};
}

void Coverage::add(const Coverage& other, double weight) {
  add_to(tokens, other.tokens, weight);
  add_to(unknown, other.unknown, weight);
  add_to(bytes, other.bytes, weight);
  add_to(loss.tokens, other.loss.tokens, weight);
  add_to(loss.bytes, other.loss.bytes, weight);
  for (const std::string& example : other.examples) add_example(examples, example);
  if (spelled_special.empty()) spelled_special = other.spelled_special;
}

double Coverage::unknown_rate() const { return share(unknown, tokens); }

void Census::add(const Fit& fit, bool has_prompt) {
  ++records;
  prompts += has_prompt ? 1 : 0;
  dropped += fit.kind == Fit::Kind::dropped ? 1 : 0;
  cut += fit.kind == Fit::Kind::cut ? 1 : 0;
  without_completion += fit.loses_completion ? 1 : 0;
  shared_tokens += fit.shares_token ? 1 : 0;
  long_outputs += fit.source > 0 && fit.target > most_output_tokens(fit.source) ? 1 : 0;
  source_tokens += fit.source;
  target_tokens += fit.target;
  scored_tokens += fit.target - fit.prompt;
  lost_tokens += fit.lost;
}

void Census::add(const Census& other, double weight) {
  for (size_t side = 0; side < sides.size(); ++side) sides[side].add(other.sides[side], weight);
  for (uint64_t Census::* count :
       {&Census::records, &Census::prompts, &Census::dropped, &Census::cut, &Census::without_completion,
        &Census::shared_tokens, &Census::long_outputs, &Census::source_tokens, &Census::target_tokens,
        &Census::scored_tokens, &Census::lost_tokens}) {
    add_to(this->*count, other.*count, weight);
  }
}

std::string CensusJudge::describe_unknown(const Census& census, size_t side) const {
  const Coverage& coverage = census.sides[side];
  const char* noun = census.sides[0].tokens == 0 ? ""
                     : census.prompts > 0        ? (side == 0 ? "prompts' " : "completions' ")
                     : side == 0                 ? "source "
                                                 : "target ";
  std::string text = fmt::format("{}: {:.1f}% of the {}tokens are unknown", name_,
                                 100 * share(coverage.loss.tokens, coverage.tokens), noun);
  if (coverage.loss.bytes > 0)
    text +=
        fmt::format(", and hide {:.1f}% of the text", 100 * std::min(1.0, share(coverage.loss.bytes, coverage.bytes)));
  std::vector<std::string> quoted(coverage.examples.size());
  std::ranges::transform(coverage.examples, quoted.begin(), toml_string);
  return text + (quoted.empty() ? "" : ", as in " + listed(quoted)) + ".\n  " + options_.against_unknown;
}

void CensusJudge::refuse_unknown(const Census& census) const {
  for (size_t side = 0; side < census.sides.size(); ++side) {
    if (lost_share(census.sides[side]) <= options_.max_unknown) continue;
    throw std::runtime_error(describe_unknown(census, side) +
                             " To train on it all the same, set vocab.max_unknown = 1.");
  }
}

void CensusJudge::refuse_all_dropped(uint64_t records, const BatchOptions& batch) const {
  throw std::runtime_error(fmt::format(
      "{}: no record is left: all {} are too_long for batch.length ({}) or batch.tokens.\n  Raise them, or set "
      "batch.too_long = \"keep_start\"{}.",
      name_, grouped(records), batch.length,
      options_.may_join ? ". Plain text of any length fits batch.layout = \"blocks\"" : ""));
}

void CensusJudge::check_lanes(uint64_t tokens, const BatchOptions& batch) const {
  const auto needed = static_cast<uint64_t>(batch.whole_sequences() * batch.length);
  if (batch.layout != BatchOptions::Layout::stream || tokens >= needed) return;
  throw std::runtime_error(
      fmt::format("{} has {}, too few for {} of batch.length ({}).\n  Lower batch.{} or batch.length, or add data.",
                  name_, counted(tokens, "token"), counted(batch.whole_sequences(), "lane"), batch.length,
                  batch.whole_sequences() == batch.sequences ? "sequences" : "tokens"));
}

void CensusJudge::warn(const Census& census, const BatchOptions& batch, bool whole) {
  constexpr uint64_t enough_records = 1000;
  constexpr uint64_t enough_tokens = 1000;
  for (size_t side = 0; side < census.sides.size(); ++side) {
    const Coverage& coverage = census.sides[side];
    if (lost_share(coverage) > tolerable_share && (whole || coverage.tokens >= enough_tokens))
      warn_once(side == 0 ? "source" : "target", describe_unknown(census, side));
    if (coverage.spelled_special.empty()) continue;
    warn_once("special",
              fmt::format("{}: the text spells the special token {}, which stays ordinary text.\n  Set the dataset's "
                          "special_tokens = true to make it that token, or false if text is meant.",
                          name_, toml_string(coverage.spelled_special)));
  }
  const bool enough = whole || census.records >= enough_records || census.lost_tokens >= 100 * enough_tokens;
  warn_of_lengths(census, batch, whole, enough);
  if (enough && share(census.shared_tokens, census.records) > large_loss) {
    warn_once("shared", fmt::format("{}: in {} of {}, one token spans the prompt's end and the completion's start, so "
                                    "the prompt alone has other tokens.\n  Put a space or a line break between them, "
                                    "as fields = [\"{{prompt}}\\n\", \"completion\"] does.",
                                    name_, grouped(census.shared_tokens), counted(census.records, "record")));
  }
  if (census.without_completion > 0) {
    warn_once("completion",
              fmt::format("{}: in {} of {}, the prompt fills batch.length ({}) or batch.tokens, so the cut leaves "
                          "nothing of the completion to "
                          "score.\n  Raise them, or set batch.too_long = \"keep_end\" or \"drop\".",
                          name_, grouped(census.without_completion), counted(census.records, "record"), batch.length));
  }
  if (options_.bounds_outputs_by_source && enough && share(census.long_outputs, census.records) > tolerable_share) {
    warn_once("outputs", fmt::format("{}: in {} of {}, the target has more tokens than three times the source's plus "
                                     "32, which is where an output is cut."
                                     "\n  Pass --max-tokens to `translate`, or give each side a vocabulary of its own.",
                                     name_, grouped(census.long_outputs), counted(census.records, "pair")));
  }
}

void CensusJudge::warn_of_lengths(const Census& census, const BatchOptions& batch, bool whole, bool enough) {
  const double lost = share(census.lost_tokens, census.lost_tokens + census.source_tokens + census.target_tokens);
  const bool large = enough && std::max(lost, share(census.dropped, census.records)) > large_loss;
  if (warned_.contains("large") || (!large && census.dropped == 0)) return;
  const bool own_limit = !options_.length_limit.empty();
  std::string text = fmt::format(
      "{}: {} {} of {}{} {} {}, which loses {:.1f}% of the tokens", name_, census.dropped > 0 ? "dropped" : "cut",
      grouped(census.dropped + census.cut), whole ? "" : "the first ", counted(census.records, "record"),
      census.dropped > 0 ? "as too_long for" : "to fit",
      own_limit ? options_.length_limit : fmt::format("batch.length ({}) or batch.tokens", batch.length), 100 * lost);
  if (large) {
    text += ". That is more than a fifth: ";
    text += own_limit ? "raise that"
            : options_.may_join && census.prompts == 0
                ? "set batch.layout = \"blocks\", which takes text of any length, or raise them"
            : census.dropped > 0 ? R"(raise them, or set batch.too_long = "keep_start" or "keep_end")"
                                 : "raise them";
  }
  warn_once(large ? "large" : "dropped", text);
}

void CensusJudge::warn_once(const char* kind, const std::string& message) {
  if (warned_.insert(kind).second) log::warning(message);
}

}  // namespace flowtrain
