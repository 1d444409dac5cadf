#include "nodes/vocabulary/mapped/vocabulary.h"

#include <fmt/format.h>
#include <sentencepiece_processor.h>

#include <algorithm>

#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "nodes/vocabulary/mapped/files.h"
#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain {
namespace {

/// What the two sides of a mapped vocabulary share.
struct TokenList {
  explicit TokenList(MappedTokens from) : given(std::move(from)) {
    for (const std::string& token : given.tokens) {
      if (const int32_t next = index.size(); index.add(token) != next)
        throw std::runtime_error(fmt::format("lists {} twice.\n  Copy or download it again.", toml_string(token)));
    }
    for (const char* name : {"</s>", "<unk>"}) {
      if (index.find(name) == WordIndex::none)
        throw std::runtime_error(
            fmt::format("lacks {}.\n  Name the vocabulary that the model was trained with.", name));
    }
    end = index.find("</s>");
    unknown = index.find("<unk>");
    std::vector<AddedToken> tokens{{end, "</s>", true}, {unknown, "<unk>", true}};
    for (const int32_t id : given.specials) tokens.push_back({id, given.tokens.at(id), true});
    for (const int32_t id : given.symbols) tokens.push_back({id, given.tokens.at(id), false});
    is_special.resize(given.tokens.size());
    for (const AddedToken& token : tokens) is_special[token.id] = token.special;
    added = AddedTokens(std::move(tokens), end);
  }

  int32_t id_of(std::string_view piece) const {
    const int32_t id = index.find(piece);
    return id == WordIndex::none || is_special[id] ? unknown : id;
  }

  MappedTokens given;
  WordIndex index;
  int32_t end = 0;
  int32_t unknown = 0;
  std::vector<bool> is_special;
  AddedTokens added;
};

class MappedVocabulary final : public Vocabulary {
 public:
  /// `model` splits this side's text. `sources` is the other side, or null if that splits alike.
  MappedVocabulary(std::shared_ptr<const TokenList> list, const std::string& model, std::unique_ptr<Vocabulary> sources)
      : list_(std::move(list)), sources_(std::move(sources)) {
    if (model.empty()) return;
    if (!library_.LoadFromSerializedProto(model).ok())
      throw std::runtime_error("has a SentencePiece model beside it that is damaged.\n  Copy or download that again.");
    splitter_ = parse_sentencepiece(model);
    for (int id = 0; id < library_.GetPieceSize(); ++id) ids_.push_back(list_->id_of(library_.IdToPiece(id)));
  }

  int32_t size() const override { return list_->index.size(); }
  int32_t end_token() const override { return list_->end; }
  int32_t unknown_token() const override { return list_->unknown; }
  const AddedTokens& added_tokens() const override { return list_->added; }
  const Vocabulary& for_sources() const override {
    return sources_ ? *sources_ : static_cast<const Vocabulary&>(*this);
  }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    split(text, Specials::text, nullptr, ids);
  }
  void encode_special(std::string_view text, Specials how, std::vector<int32_t>& ids) const override {
    split(text, how, nullptr, ids);
  }
  void encode_sampled(std::string_view text, Specials how, PieceSampler& sampler,
                      std::vector<int32_t>& ids) const override {
    splitter_ ? split(text, how, &sampler, ids) : Vocabulary::encode_sampled(text, how, sampler, ids);
  }

  std::string text_of_token(int32_t id) const override {
    const std::string& token = list_->given.tokens.at(id);
    if (!splitter_) return " " + token;
    return pieces::text_of_piece(token, library_.IsByte(library_.PieceToId(token)));
  }

  std::string decode(std::span<const int32_t> ids) const override {
    std::string text;
    for (const int32_t id : ids) {
      if (id == list_->unknown || !list_->is_special.at(id)) text += text_of_token(id);
    }
    return repair_utf8(std::string(ascii_trimmed(text)));
  }

  std::string file_extension() const override { return mapped_extension; }
  std::string file_content() const override { return stored_text_of(list_->given); }

 private:
  void split(std::string_view text, Specials how, PieceSampler* sampler, std::vector<int32_t>& ids) const {
    if (const size_t close = text.starts_with(">>") ? text.find("<<") : std::string_view::npos;
        close != std::string_view::npos) {
      ids.push_back(list_->id_of(text.substr(0, close + 2)));
      text.remove_prefix(close + 2);
      if (text.starts_with(' ')) text.remove_prefix(1);
    }
    list_->added.split(text, how == Specials::all_but_end ? Specials::text : how, ids,
                       [&](std::string_view part, bool /*first*/) { split_part(part, sampler, ids); });
  }

  void split_part(std::string_view text, PieceSampler* sampler, std::vector<int32_t>& ids) const {
    if (!splitter_) return for_each_word(text, [&](std::string_view word) { ids.push_back(list_->id_of(word)); });
    const size_t first = ids.size();
    sampler != nullptr ? splitter_->encode_sampled(text, Specials::text, *sampler, ids) : splitter_->encode(text, ids);
    const std::span<int32_t> own = std::span(ids).subspan(first);
    if (std::ranges::count(own, library_.unk_id()) == 0) {
      for (int32_t& id : own) id = ids_[id];
      return;
    }
    // The list may have text that this side's model lacks, and only the library spells that out.
    ids.resize(first);
    for (const std::string& piece : library_.EncodeAsPieces(text)) ids.push_back(list_->id_of(piece));
  }

  std::shared_ptr<const TokenList> list_;
  std::unique_ptr<Vocabulary> sources_;
  sentencepiece::SentencePieceProcessor library_;
  std::unique_ptr<Vocabulary> splitter_;  ///< Gives the model's own ids. Null where the text is already split.
  std::vector<int32_t> ids_;              ///< The list's id for each of the model's.
};

}  // namespace

std::unique_ptr<Vocabulary> make_mapped(MappedTokens tokens) {
  const auto list = std::make_shared<const TokenList>(std::move(tokens));
  const MappedTokens& given = list->given;
  std::unique_ptr<Vocabulary> sources;
  if (given.source_model != given.target_model)
    sources = std::make_unique<MappedVocabulary>(list, given.source_model, nullptr);
  return std::make_unique<MappedVocabulary>(list, given.target_model, std::move(sources));
}

}  // namespace flowtrain
