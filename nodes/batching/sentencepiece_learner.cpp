#include "nodes/batching/sentencepiece_learner.h"

#include <fmt/core.h>
#include <sentencepiece_trainer.h>

#include <stdexcept>
#include <unordered_map>

#include "graph/drawing.h"
#include "nodes/batching/sentencepiece_vocabulary.h"
#include "nodes/batching/text_sample.h"
#include "nodes/common/log.h"
#include "nodes/common/wording.h"
#include "nodes/corpus/utf8.h"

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

  std::unique_ptr<Vocabulary> finish() override {
    if (!has_visible_text(sample_)) {
      throw std::runtime_error(options_.key() +
                               ": the training data has no text to learn from.\n  Check that it is the right data.");
    }
    lease_.resize(sample_.bytes() * trainer_bytes_per_byte);
    log::info(fmt::format("{}: learning {} from {} of text", options_.key(), counted(options_.size, "piece"),
                          graph::format_bytes(sample_.bytes())));
    std::string model;
    auto status = train("1.0", model);
    // Text with more characters than there are pieces must leave out the rarest.
    if (!status.ok()) status = train("0.9995", model);
    if (!status.ok()) throw_failure(status.ToString());
    return parse_sentencepiece(model);
  }

 private:
  sentencepiece::util::Status train(const std::string& coverage, std::string& model) const {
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
    if (options_.lossless) {
      settings.insert({{"normalization_rule_name", "identity"},
                       {"remove_extra_whitespaces", "false"},
                       {"allow_whitespace_only_pieces", "true"},
                       {"byte_fallback", "true"}});
    }
    Passages passages(sample_);
    return sentencepiece::SentencePieceTrainer::Train(settings, &passages, &model);
  }

  [[noreturn]] void throw_failure(const std::string& cause) const {
    if (cause.find("smaller than required_chars") == std::string::npos) {
      throw std::runtime_error(
          fmt::format("{0}: SentencePiece could not learn from this text: {1}\n  Try {0}.kind = \"char\" or \"word\".",
                      options_.key(), cause));
    }
    throw std::runtime_error(fmt::format(
        "{0}.size: {1} cannot hold every character of the text{2}.\n  Raise {0}.size, or set {0}.kind = \"char\".",
        options_.key(), counted(options_.size, "piece"),
        options_.lossless ? ", and the 256 bytes that a language model adds" : ""));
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
