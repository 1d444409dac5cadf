#include "nodes/vocabulary/sentencepiece/learner.h"

#include <fmt/core.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "graph/drawing.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "nodes/vocabulary/text_sample.h"

namespace flowtrain {
namespace {

/// The sample, the trainer's copy of it, and a suffix array's five arrays.
constexpr size_t trainer_bytes_per_byte = 25;

class Passages final : public sentencepiece::SentenceIterator {
 public:
  explicit Passages(const TextSample& sample) : sample_(sample), order_(sample.file_order()) { load(); }

  bool done() const override { return index_ == sample_.size(); }
  void Next() override {
    ++index_;
    load();
  }
  const std::string& value() const override { return value_; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  void load() { value_ = index_ < sample_.size() ? sample_[order_[index_]] : ""; }

  const TextSample& sample_;
  std::vector<uint32_t> order_;
  size_t index_ = 0;
  std::string value_;
};

/// The trainer aborts the process if normalising leaves it no character.
bool has_visible_text(const TextSample& sample) {
  constexpr std::u32string_view erased = U"\u200b\u200c\u200d\u200e\u200f\u2581\ufeff\ufffd";
  for (size_t passage = 0; passage < sample.size(); ++passage) {
    for (std::string_view rest = sample[passage]; !rest.empty();) {
      const char32_t code = take_character(rest);
      const bool control = code < ' ' || (code >= 0x7f && code < 0xa0);
      if (!control && !is_white_space(code) && erased.find(code) == std::u32string_view::npos) return true;
    }
  }
  return false;
}

/// As the trainer takes a list: comma-separated values, with its own mark for each space.
std::string symbol_list(const std::vector<std::string>& symbols) {
  std::string list;
  for (const std::string& symbol : symbols) {
    list += list.empty() ? "\"" : ",\"";
    for (const char byte : symbol) {
      list += byte == ' ' ? pieces::space_mark : byte == '"' ? "\"\"" : std::string_view(&byte, 1);
    }
    list += '"';
  }
  return list;
}

bool lacks_room(const sentencepiece::util::Status& status) {
  return status.ToString().find("smaller than required_chars") != std::string::npos;
}

class SentencePieceLearner final : public VocabularyLearner {
 public:
  SentencePieceLearner(VocabularyOptions options, MemoryBudget& budget)
      : options_(std::move(options)),
        lease_(budget, "learning the SentencePiece vocabulary",
               fmt::format("lower {0}.sample from {1}, as learning takes {2} times the text that it samples, or name a "
                           "model in {0}.file",
                           options_.key(), graph::format_bytes(options_.sample), trainer_bytes_per_byte)),
        sample_(options_.sample, options_.side) {}

  void add(const RecordBlock& block) override {
    sample_.add(block);
    lease_.resize(sample_.most_bytes_held());
  }

  void add_symbols(const std::vector<std::string>& symbols) override {
    for (const std::string& symbol : symbols) {
      if (std::ranges::count(options_.symbols, symbol) == 0) options_.symbols.push_back(symbol);
    }
  }

  std::unique_ptr<Vocabulary> finish() override {
    if (!has_visible_text(sample_)) {
      throw std::runtime_error(options_.key() +
                               ": the training data has no text to learn from.\n  Check that it is the right data.");
    }
    lease_.resize(sample_.bytes() * trainer_bytes_per_byte);
    log::info(fmt::format("{}: learning {} from {} of text", options_.key(), counted(options_.size, "piece"),
                          graph::format_bytes(sample_.bytes())));
    constexpr int64_t bytes_and_specials = 258;
    const bool bytes = options_.byte_fallback.value_or(true);
    const bool may_be_lossy = options_.lossy_if_small && !options_.byte_fallback;
    const bool hopeless = bytes && options_.size <= bytes_and_specials + std::ssize(options_.symbols);
    std::string model;
    if (!hopeless && train({options_.nfkc.value_or(false), bytes}, model)) return parse_sentencepiece(model);
    const bool nfkc = options_.nfkc.value_or(true);
    if (!may_be_lossy || !train({nfkc, false}, model)) throw_too_small(bytes && !may_be_lossy);
    log::info(fmt::format(
        "{0}: a size of {1} leaves no room for the 256 bytes, so this vocabulary {2}cannot spell a character that it "
        "lacks. A larger {0}.size makes it lossless",
        options_.key(), options_.size, nfkc ? "applies NFKC, and " : ""));
    return parse_sentencepiece(model);
  }

 private:
  struct Form {
    bool nfkc = false;
    bool bytes = false;
  };

  /// Returns false if the size is too small for the text's characters.
  bool train(Form form, std::string& model) const {
    auto status = train(form, "1.0", model);
    // Text with more characters than there are pieces must leave out the rarest.
    if (!status.ok()) status = train(form, "0.9995", model);
    if (status.ok() || lacks_room(status)) return status.ok();
    throw std::runtime_error(
        fmt::format("{0}: SentencePiece could not learn from this text: {1}\n  Try {0}.kind = \"char\" or \"word\".",
                    options_.key(), status.ToString()));
  }

  sentencepiece::util::Status train(Form form, const std::string& coverage, std::string& model) const {
    std::unordered_map<std::string, std::string> settings{
        {"model_type", "unigram"},
        {"vocab_size", std::to_string(options_.size)},
        {"hard_vocab_limit", "false"},
        {"character_coverage", coverage},
        {"num_threads", "8"},  // The result depends on it, so it cannot follow the machine.
        {"unk_id", "0"},
        {"eos_id", "1"},
        {"bos_id", "-1"},
        {"minloglevel", "2"}};
    if (!form.nfkc) {
      settings.insert({{"normalization_rule_name", "identity"},
                       {"remove_extra_whitespaces", "false"},
                       {"allow_whitespace_only_pieces", "true"}});
    }
    if (form.bytes) settings["byte_fallback"] = "true";
    if (options_.split_digits) settings["split_digits"] = "true";
    if (!options_.symbols.empty()) settings["user_defined_symbols"] = symbol_list(options_.symbols);
    Passages passages(sample_);
    return sentencepiece::SentencePieceTrainer::Train(settings, &passages, &model);
  }

  [[noreturn]] void throw_too_small(bool bytes) const {
    throw std::runtime_error(fmt::format(
        "{0}.size: {1} cannot hold every character of the text{2}.\n  Raise {0}.size, or set {0}.{3}.", options_.key(),
        counted(options_.size, "piece"), bytes ? ", and the 256 bytes that spell all others" : "",
        bytes ? "byte_fallback = false" : "kind = \"char\""));
  }

  VocabularyOptions options_;
  MemoryLease lease_;
  TextSample sample_;
};

}  // namespace

std::unique_ptr<VocabularyLearner> make_sentencepiece_learner(const VocabularyOptions& options, MemoryBudget& budget) {
  return std::make_unique<SentencePieceLearner>(options, budget);
}

LearningMemory sentencepiece_learner_memory(const VocabularyOptions& options) {
  return {options.sample, options.sample * trainer_bytes_per_byte};
}

}  // namespace flowtrain
