#include "nodes/batching/sentencepiece_vocabulary.h"

#include <fmt/core.h>
#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <stdexcept>
#include <unordered_map>

#include "graph/drawing.h"
#include "nodes/batching/text_sample.h"
#include "nodes/common/log.h"
#include "nodes/common/wording.h"
#include "nodes/corpus/utf8.h"

namespace flowtrain {
namespace {

class SentencePieceVocabulary final : public Vocabulary {
 public:
  explicit SentencePieceVocabulary(std::string model) : model_(std::move(model)) {
    if (!processor_.LoadFromSerializedProto(model_).ok()) {
      throw std::runtime_error(
          "is not a SentencePiece model.\n  Name the .model file that spm_train wrote, or for a list of tokens set "
          "vocab.kind to \"word\" or \"char\".");
    }
  }

  // A model that was trained with no end token gets one after its last piece.
  int32_t size() const override { return std::max(processor_.GetPieceSize(), end_token() + 1); }
  int32_t end_token() const override {
    return processor_.eos_id() >= 0 ? processor_.eos_id() : processor_.GetPieceSize();
  }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    thread_local std::vector<int> pieces;
    const auto status = processor_.Encode(text, &pieces);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    ids.insert(ids.end(), pieces.begin(), pieces.end());
  }

  std::string file_name() const override { return "vocab.spm"; }
  std::string file_content() const override { return model_; }

 private:
  std::string model_;
  sentencepiece::SentencePieceProcessor processor_;
};

class Passages final : public sentencepiece::SentenceIterator {
 public:
  explicit Passages(const TextSample& sample) : sample_(sample) { load(); }

  bool done() const override { return index_ == sample_.size(); }
  void Next() override {
    ++index_;
    load();
  }
  const std::string& value() const override { return value_; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  void load() { value_ = index_ < sample_.size() ? sample_[index_] : ""; }

  const TextSample& sample_;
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
        lease_(budget, "learning the SentencePiece vocabulary", "name a model in vocab.file") {}

  void add(const RecordBlock& block) override {
    sample_.add(block);
    lease_.resize(sample_.bytes());
  }

  std::unique_ptr<Vocabulary> finish() override {
    if (!has_visible_text(sample_)) {
      throw std::runtime_error(
          "vocab: the training data has no text to learn from.\n  Check that it is the right data.");
    }
    constexpr size_t trainer_bytes_per_byte = 25;  // Its copy of the text, and a suffix array's five arrays.
    lease_.resize(sample_.bytes() * trainer_bytes_per_byte);
    log::info(fmt::format("vocab: learning {} from {} of text", counted(options_.size, "piece"),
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
      throw std::runtime_error(fmt::format(
          "vocab: SentencePiece could not learn from this text: {}\n  Try vocab.kind = \"char\" or \"word\".", cause));
    }
    throw std::runtime_error(fmt::format(
        "vocab.size: {} cannot hold every character of the text{}.\n  Raise vocab.size, or set vocab.kind = \"char\".",
        counted(options_.size, "piece"), options_.lossless ? ", and the 256 bytes that a language model adds" : ""));
  }

  VocabularyOptions options_;
  MemoryLease lease_;
  TextSample sample_{size_t{32} << 20};
};

}  // namespace

std::unique_ptr<Vocabulary> parse_sentencepiece(const std::string& content) {
  return std::make_unique<SentencePieceVocabulary>(content);
}

std::unique_ptr<VocabularyLearner> make_sentencepiece_learner(const VocabularyOptions& options, MemoryBudget& budget) {
  return std::make_unique<SentencePieceLearner>(options, budget);
}

}  // namespace flowtrain
