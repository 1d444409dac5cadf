#include "nodes/vocabulary/sentencepiece/vocabulary.h"

#include <sentencepiece_processor.h>

#include <fmt/format.h>
#include <algorithm>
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
  SentencePieceVocabulary(std::string file, const PieceSettings& settings)
      : file_(std::move(file)), prefix_(settings.prefix) {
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
    // A model that was trained with no end token gets one after its last piece.
    end_ = settings.end >= 0 && settings.end < processor_.GetPieceSize() ? settings.end
           : processor_.eos_id() >= 0                                    ? processor_.eos_id()
                                                                         : processor_.GetPieceSize();
    find_added_tokens(model, settings);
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

  int32_t size() const override { return std::max(processor_.GetPieceSize(), end_ + 1); }
  int32_t end_token() const override { return end_; }
  const AddedTokens& added_tokens() const override { return added_; }
  int32_t unknown_token() const override { return processor_.unk_id(); }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    prefix_ ? encode_special(text, Specials::text, ids) : encode_part(text, true, ids);
  }

  void encode_special(std::string_view text, Specials how, std::vector<int32_t>& ids) const override {
    splitters_.split(text, how == Specials::all_but_end ? Specials::text : how, ids,
                     [&](std::string_view part, bool first) { encode_part(part, first, ids); });
  }

  void encode_sampled(std::string_view text, Specials how, PieceSampler& sampler,
                      std::vector<int32_t>& ids) const override {
    if (!encoder_) return Vocabulary::encode_sampled(text, how, sampler, ids);
    splitters_.split(
        text, how == Specials::all_but_end ? Specials::text : how, ids,
        [&](std::string_view part, bool first) { encoder_->sample(part, sampler, ids, is_bare(part, first)); });
  }

  std::string text_of_token(int32_t id) const override {
    return id < processor_.GetPieceSize() ? pieces::text_of_piece(processor_.IdToPiece(id), processor_.IsByte(id)) : "";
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
  void find_added_tokens(const pieces::ModelFile& model, const PieceSettings& settings) {
    using Type = pieces::ModelFile::Piece::Type;
    std::vector<AddedToken> tokens = settings.added;
    std::erase_if(tokens, [&](const AddedToken& token) { return token.id < 0 || token.id >= size(); });
    for (int32_t id = 0; id < std::ssize(model.pieces); ++id) {
      const pieces::ModelFile::Piece& piece = model.pieces[id];
      const bool special = piece.type == Type::control || piece.type == Type::unknown;
      if ((special || piece.type == Type::user_defined) && is_utf8(piece.text))
        tokens.push_back({id, pieces::with_plain_spaces(piece.text), special});
    }
    tokens.push_back({end_, "</s>", true});
    added_ = AddedTokens(tokens, end_);
    // SentencePiece finds the user's symbols itself, and puts no space after them.
    std::erase_if(tokens, [&](const AddedToken& token) { return !token.special && !prefix_; });
    splitters_ = AddedTokens(std::move(tokens), end_);
  }

  /// Whether a stretch of text gets no space before it.
  bool is_bare(std::string_view text, bool first) const {
    return prefix_ && (!adds_space(*prefix_, first) || text.starts_with(' ') || text.starts_with(pieces::space_mark));
  }

  /// Encodes a stretch of text between added tokens.
  void encode_part(std::string_view text, bool first, std::vector<int32_t>& ids) const {
    if (encoder_) return encoder_->encode(text, ids, is_bare(text, first));
    thread_local std::vector<int> pieces;
    const auto status = processor_.Encode(text, &pieces);
    if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
    ids.insert(ids.end(), pieces.begin(), pieces.end());
  }

  std::string file_;
  std::optional<SpacePrefix> prefix_;
  int32_t end_ = 0;
  AddedTokens added_;
  AddedTokens splitters_;  ///< Those of `added_` at which a text is cut.
  sentencepiece::SentencePieceProcessor processor_;
  std::vector<uint32_t> piece_bytes_;            ///< Of text, by id.
  std::optional<pieces::PieceEncoder> encoder_;  ///< None where the library must encode.
};

/// Returns the model file with the pieces that `parse_sentencepiece` adds.
std::string with_more_pieces(std::string file, const VocabularyOptions& options, const PieceSettings& settings) {
  using Type = pieces::ModelFile::Piece::Type;
  const std::vector<pieces::ModelFile::Piece> own = pieces::parse_model(file).pieces;
  int64_t count = std::ssize(own);
  const auto has = [&](const std::string& text) {
    return std::ranges::count(own, text, &pieces::ModelFile::Piece::text) > 0;
  };
  const auto append = [&](std::string text, Type type) {
    for (size_t space = 0; (space = text.find(' ')) != std::string::npos;) text.replace(space, 1, pieces::space_mark);
    if (has(text)) return;
    pieces::append_piece(file, text, type);
    ++count;
  };
  const auto fill_to = [&](int64_t size) {
    for (; count < size; ++count) pieces::append_piece(file, fmt::format("<unused:{}>", count), Type::control);
  };
  if (own.empty()) return file;
  for (const AddedToken& token : settings.added) {
    if (token.id < count) continue;
    fill_to(token.id);
    append(token.text, token.special ? Type::control : Type::user_defined);
  }
  // The end token of a model that was trained with none keeps its id.
  if (!options.symbols.empty() && settings.end < 0) append("</s>", Type::control);
  for (const std::string& symbol : options.symbols) {
    if (std::ranges::count(settings.added, symbol, &AddedToken::text) == 0) append(symbol, Type::user_defined);
  }
  if (settings.prefix) fill_to(options.size);
  return file;
}

}  // namespace

uint64_t sentencepiece_cache_bytes() { return pieces::WordCache::bytes; }

std::unique_ptr<Vocabulary> parse_sentencepiece(const std::string& content, const VocabularyOptions& options,
                                                const PieceSettings& settings) {
  return std::make_unique<SentencePieceVocabulary>(with_more_pieces(content, options, settings), settings);
}

}  // namespace flowtrain
