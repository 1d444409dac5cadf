#include "nodes/vocabulary/listed_learner.h"

#include <fmt/core.h>

#include <optional>
#include <stdexcept>

#include "graph/drawing.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "nodes/vocabulary/text_sample.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain {
namespace {

/// How often each token occurs.
class Counts {
 public:
  /// Beside twice a token's text: its slots, its start and its count, in tables that double as they grow.
  static constexpr size_t entry_bytes = 64;

  void add(std::string_view token, int64_t count = 1) {
    const int32_t number = tokens_.add(token);
    if (number == std::ssize(counts_)) {
      counts_.push_back(0);
      bytes_ += entry_bytes + 2 * token.size();
    }
    counts_[number] += count;
  }

  /// It depends on which tokens there are, and not on their order.
  size_t bytes() const { return bytes_; }

  /// Of the tokens that occur `least` times or more.
  std::unique_ptr<Vocabulary> to_vocabulary(const VocabularyOptions& options, double least) const {
    std::vector<int32_t> ranking;
    for (int32_t number = 0; number < tokens_.size(); ++number) {
      if (counts_[number] >= least && !is_special_token(tokens_[number], options.elmo)) ranking.push_back(number);
    }
    if (ranking.empty()) {
      throw std::runtime_error(fmt::format(
          "{0}: no token of the training data occurs {1} or more times.\n  Lower {0}.min_count, or check the data.",
          options.key(), options.min_count));
    }
    std::ranges::sort(ranking, {}, [&](int32_t number) { return std::pair(-counts_[number], tokens_[number]); });
    if (options.size != 0) ranking.resize(std::min<size_t>(ranking.size(), options.size - (options.elmo ? 3 : 2)));
    std::vector<std::string_view> tokens;
    tokens.reserve(ranking.size());
    for (const int32_t number : ranking) tokens.push_back(tokens_[number]);
    for (const std::string& symbol : options.symbols) {
      if (std::ranges::count(tokens, symbol) == 0) tokens.emplace_back(symbol);
    }
    return make_listed(options.kind, tokens, options.elmo);
  }

 private:
  WordIndex tokens_;
  std::vector<int64_t> counts_;
  size_t bytes_ = 0;
};

/// A vocabulary and its ranking take no more than the counts that they come from.
constexpr size_t finishing_factor = 2;

size_t most_count_bytes(const VocabularyOptions& options) { return 2 * options.sample; }

class WordLearner final : public VocabularyLearner {
 public:
  WordLearner(VocabularyOptions options, MemoryBudget& budget)
      : options_(std::move(options)),
        lease_(budget, "counting the words of the training data",
               fmt::format("lower {0}.sample, or name a list in {0}.file", options_.key())),
        sample_(std::in_place, options_.sample, options_.side) {}

  void add(const RecordBlock& block) override {
    sample_->add(block);
    for (size_t record = 0; counts_ && record < block.size(); ++record) {
      for_each_field(block[record], options_.side, [&](std::string_view field) { count(field); });
    }
    lease_.resize(sample_->most_bytes_held() + (counts_ ? counts_->bytes() : 0));
  }

  std::unique_ptr<Vocabulary> finish() override {
    double share = 1;
    if (!counts_) {
      while (!count_sample()) sample_->thin();
      share = sample_->share();
      log::warning(fmt::format(
          "{0}: the training data has too many distinct words to count them all, so the counts are estimated from {1} "
          "of it. A larger {0}.sample counts more",
          options_.key(), graph::format_bytes(sample_->bytes())));
    }
    sample_.reset();
    lease_.resize(finishing_factor * counts_->bytes());
    return counts_->to_vocabulary(options_, share * options_.min_count);
  }

 private:
  /// Gives the counts up once they pass their bound.
  void count(std::string_view text) {
    for_each_word(text, [&](std::string_view word) {
      if (!counts_) return;
      counts_->add(word);
      if (counts_->bytes() > most_count_bytes(options_)) counts_.reset();
    });
  }

  bool count_sample() {
    lease_.resize(sample_->most_bytes_held() + most_count_bytes(options_));
    counts_ = Counts();
    for (size_t passage = 0; counts_ && passage < sample_->size(); ++passage) count((*sample_)[passage]);
    return counts_.has_value();
  }

  VocabularyOptions options_;
  MemoryLease lease_;
  std::optional<TextSample> sample_;
  std::optional<Counts> counts_ = Counts();
};

class CharacterLearner final : public VocabularyLearner {
 public:
  CharacterLearner(VocabularyOptions options, MemoryBudget& budget)
      : options_(std::move(options)),
        lease_(budget, "counting the characters of the training data", "name a list in " + options_.key() + ".file") {}

  void add(const RecordBlock& block) override {
    for (size_t record = 0; record < block.size(); ++record) {
      for_each_field(block[record], options_.side, [&](std::string_view field) {
        while (!field.empty()) {
          const char* start = field.data();
          const char32_t code = take_character(field);
          if (code < ascii_.size()) {
            ++ascii_[code];
          } else {
            counts_.add({start, field.data()});
          }
        }
      });
    }
    lease_.resize(counts_.bytes());
  }

  std::unique_ptr<Vocabulary> finish() override {
    for (size_t code = 0; code < ascii_.size(); ++code) {
      if (ascii_[code] > 0) counts_.add(std::string(1, static_cast<char>(code)), ascii_[code]);
    }
    lease_.resize(finishing_factor * counts_.bytes());
    return counts_.to_vocabulary(options_, static_cast<double>(options_.min_count));
  }

 private:
  VocabularyOptions options_;
  MemoryLease lease_;
  std::array<int64_t, 128> ascii_{};
  Counts counts_;
};

}  // namespace

std::unique_ptr<VocabularyLearner> make_listed_learner(const VocabularyOptions& options, MemoryBudget& budget) {
  if (options.kind == VocabularyOptions::Kind::word) return std::make_unique<WordLearner>(options, budget);
  return std::make_unique<CharacterLearner>(options, budget);
}

LearningMemory listed_learner_memory(const VocabularyOptions& options) {
  if (options.kind == VocabularyOptions::Kind::word) {
    return {options.sample + most_count_bytes(options), finishing_factor * most_count_bytes(options)};
  }
  constexpr uint64_t every_code_point = 0x110000 * (Counts::entry_bytes + 8);
  return {every_code_point, finishing_factor * every_code_point};
}

}  // namespace flowtrain
