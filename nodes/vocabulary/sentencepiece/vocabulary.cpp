#include "nodes/vocabulary/sentencepiece/vocabulary.h"

#include <sentencepiece_processor.h>

#include <optional>
#include <stdexcept>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/sentencepiece/encoder.h"

namespace flowtrain {
namespace {

/// Text on which another version of the library would be likely to show it: the model's own pieces, what normalisers
/// rewrite, and runs whose splits tie.
std::string probe_text(const pieces::ModelFile& model) {
  std::string text = " \tA\u0301  \ufb01\u00a0\u2581 \U0001f600\U0010ffff <unk></s>\n";
  for (size_t id = 0; id < model.pieces.size(); id += 1 + id / 64) {
    text += model.pieces[id].text;
    if (id % 4 == 0) text += " " + std::string(3 + id % 5, "0.-a"[id / 4 % 4]);
  }
  return text + " ";
}

class SentencePieceVocabulary final : public Vocabulary {
 public:
  explicit SentencePieceVocabulary(std::string file) : file_(std::move(file)) {
    if (!processor_.LoadFromSerializedProto(file_).ok()) {
      throw std::runtime_error(
          "is not a SentencePiece model.\n  Name the .model file that spm_train wrote, or for a list of tokens set "
          "vocab.kind to \"word\" or \"char\".\n  For a tokenizer.json, set it to \"bpe\".");
    }
    const pieces::ModelFile model = pieces::parse_model(file_);
    for (const pieces::ModelFile::Piece& piece : model.pieces) {
      piece_bytes_.push_back(
          piece.type == pieces::ModelFile::Piece::Type::unknown ? 0 : pieces::with_plain_spaces(piece.text).size());
    }
    if (!pieces::PieceEncoder::supports(model)) return;
    const std::string probe = probe_text(model);
    std::vector<int32_t> ids;
    encoder_.emplace(model).encode(probe, ids);
    if (ids == processor_.EncodeAsIds(probe)) return;
    log::warning(
        "vocab: this SentencePiece library splits text otherwise than flowtrain's faster encoder, so the library is "
        "used");
    encoder_.reset();
  }

  // A model that was trained with no end token gets one after its last piece.
  int32_t size() const override { return std::max(processor_.GetPieceSize(), end_token() + 1); }
  int32_t end_token() const override {
    return processor_.eos_id() >= 0 ? processor_.eos_id() : processor_.GetPieceSize();
  }
  int32_t unknown_token() const override { return processor_.unk_id(); }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    if (encoder_) return encoder_->encode(text, ids);
    thread_local std::vector<int> pieces;
    const auto status = processor_.Encode(text, &pieces);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    ids.insert(ids.end(), pieces.begin(), pieces.end());
  }

  Loss loss_of(std::string_view text, std::span<const int32_t> ids, uint64_t unknown) const override {
    uint64_t known = 0;
    for (const int32_t id : ids) known += piece_bytes_[id];
    // The first piece has a space that the text lacks.
    return {unknown, text.size() + 1 - std::min<uint64_t>(text.size(), known)};
  }

  std::string decode(std::span<const int32_t> ids) const override {
    std::vector<int> pieces(ids.begin(), ids.end());
    std::erase(pieces, end_token());
    std::string text;
    const auto status = processor_.Decode(pieces, &text);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    return repair_utf8(std::move(text));
  }

  std::string file_extension() const override { return ".spm"; }
  std::string file_content() const override { return file_; }

 private:
  std::string file_;
  sentencepiece::SentencePieceProcessor processor_;
  std::vector<uint32_t> piece_bytes_;            ///< Of text, by id.
  std::optional<pieces::PieceEncoder> encoder_;  ///< None where the library must encode.
};

}  // namespace

uint64_t sentencepiece_cache_bytes() { return pieces::WordCache::bytes; }

std::unique_ptr<Vocabulary> parse_sentencepiece(const std::string& content) {
  return std::make_unique<SentencePieceVocabulary>(content);
}

}  // namespace flowtrain
