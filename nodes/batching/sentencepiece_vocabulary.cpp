#include "nodes/batching/sentencepiece_vocabulary.h"

#include <sentencepiece_processor.h>

#include <stdexcept>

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
  int32_t unknown_token() const override { return processor_.unk_id(); }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    thread_local std::vector<int> pieces;
    const auto status = processor_.Encode(text, &pieces);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    ids.insert(ids.end(), pieces.begin(), pieces.end());
  }

  std::string file_extension() const override { return ".spm"; }
  std::string file_content() const override { return model_; }

 private:
  std::string model_;
  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace

std::unique_ptr<Vocabulary> parse_sentencepiece(const std::string& content) {
  return std::make_unique<SentencePieceVocabulary>(content);
}

}  // namespace flowtrain
