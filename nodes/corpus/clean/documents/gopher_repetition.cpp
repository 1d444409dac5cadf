// The cleaner `gopher_repetition` drops a document that repeats its paragraphs, its lines or runs of its words, by the
// rules of Rae et al., "Scaling Language Models: Methods, Analysis & Insights from Training Gopher" (2021).

#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/repeats.h"
#include "nodes/corpus/clean/text/shingles.h"
#include "nodes/corpus/clean/text/tokens.h"

namespace flowtrain {
namespace {

struct Limit {
  const char* key;
  double most;
};

/// Four limits on paragraphs and lines, and then one on runs of each length from 2 to 10 tokens.
using RepetitionLimits = std::array<Limit, 13>;
constexpr RepetitionLimits gopher_limits{{{"paragraphs", 0.3},
                                          {"paragraph_characters", 0.2},
                                          {"lines", 0.3},
                                          {"line_characters", 0.2},
                                          {"top_2", 0.2},
                                          {"top_3", 0.18},
                                          {"top_4", 0.16},
                                          {"repeated_5", 0.15},
                                          {"repeated_6", 0.14},
                                          {"repeated_7", 0.13},
                                          {"repeated_8", 0.12},
                                          {"repeated_9", 0.11},
                                          {"repeated_10", 0.1}}};

/// The parts of a text between runs of newlines that begin with `gap`.
std::vector<std::string_view> split_at_newlines(std::string_view text, std::string_view gap) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(gap); end != std::string_view::npos; end = text.find(gap)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), text.find_first_not_of('\n', end)));
  }
  parts.push_back(text);
  return parts;
}

/// A document's runs of tokens, of one length after another. A run can only repeat where the shorter run that begins it
/// does, so each length looks at fewer of them.
class TokenRuns {
 public:
  explicit TokenRuns(std::string_view text) {
    const std::vector<std::string_view> tokens = tokens_of(text);
    words_.reserve(tokens.size());
    characters_.reserve(tokens.size() + 1);
    runs_.reserve(tokens.size());
    for (const std::string_view token : tokens) {
      uint64_t hash = 0;
      uint32_t characters = characters_.back();
      for (const char byte : token) {
        hash = (hash + static_cast<uint8_t>(byte) + 1) * base;
        characters += continues_character(byte) ? 0 : 1;
      }
      runs_.push_back({scramble(hash), static_cast<uint32_t>(words_.size())});
      words_.push_back(runs_.back().hash);
      characters_.push_back(characters);
    }
  }

  /// Goes on to runs of one more token, and keeps those that occur more than once.
  void lengthen() {
    ++length_;
    while (!runs_.empty() && runs_.back().first + length_ > words_.size()) runs_.pop_back();
    counter_.reset(runs_.size());
    for (Run& run : runs_) {
      run.hash = run.hash * base + words_[run.first + length_ - 1];
      counter_.add(run.hash);
    }
    for (Run& run : runs_) run.count = counter_.count(run.hash);
    std::erase_if(runs_, [](const Run& run) { return run.count == 1; });
  }

  /// The characters of all the occurrences of the commonest run, with spaces. Of equally common ones, the first counts.
  size_t commonest_characters() const {
    if (words_.size() < length_) return 0;
    const Run top = runs_.empty() ? Run{.count = 1} : *std::ranges::max_element(runs_, {}, &Run::count);
    return (characters_of(top) + length_ - 1) * top.count;
  }

  /// The characters of the runs that repeat an earlier one, without spaces. The scan passes over each repeat.
  size_t repeated_characters() {
    counter_.reset(runs_.size());
    size_t characters = 0;
    size_t next = 0;
    for (const Run& run : runs_) {
      if (run.first < next || counter_.add(run.hash) == 1) continue;
      characters += characters_of(run);
      next = run.first + length_;
    }
    return characters;
  }

 private:
  struct Run {
    uint64_t hash = 0;
    uint32_t first = 0;
    uint32_t count = 0;
  };
  static constexpr uint64_t base = 0x9e3779b97f4a7c15;

  size_t characters_of(const Run& run) const { return characters_[run.first + length_] - characters_[run.first]; }

  std::vector<uint64_t> words_;
  std::vector<uint32_t> characters_{0};  ///< How many characters the tokens before each have.
  std::vector<Run> runs_;
  size_t length_ = 1;
  HashCounter counter_;
};

Broken check_repetition(std::string_view text, const RepetitionLimits& limits) {
  if (text.empty()) return "empty";
  const size_t characters = count_characters(text);
  const auto* limit = limits.begin();
  for (const auto& parts : {split_at_newlines(trimmed(text), "\n\n"), split_at_newlines(text, "\n")}) {
    const Repeats repeats = find_repeats(parts);
    for (const double share : {share_of(repeats.count, parts.size()), share_of(repeats.characters, characters)}) {
      if (share > limit->most) return limit->key;
      ++limit;
    }
  }
  TokenRuns runs(text);
  for (size_t length = 2; limit != limits.end(); ++length, ++limit) {
    runs.lengthen();
    if (share_of(length <= 4 ? runs.commonest_characters() : runs.repeated_characters(), characters) > limit->most)
      return limit->key;
  }
  return nullptr;
}

}  // namespace

CleanerKind gopher_repetition_cleaner() {
  const auto make = [](CleanerTable& table) {
    RepetitionLimits limits = gopher_limits;
    for (Limit& limit : limits) limit.most = table.real(limit.key, limit.most, 0, 100);
    return drop_by_text(table,
                        [limits](std::string_view text, size_t /*side*/) { return check_repetition(text, limits); });
  };
  CleanerKind kind{.name = "gopher_repetition",
                   .way_out = "It is for whole documents. Raise the limit that `flowtrain check` names.",
                   .make = make};
  for (const Limit& limit : gopher_limits) kind.keys.emplace_back(limit.key);
  kind.keys.emplace_back("side");
  return kind;
}

}  // namespace flowtrain
