#include "nodes/formats/gguf/token_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/sentencepiece/model.h"

namespace flowtrain::gguf {
namespace {

/// llama.cpp numbers the types of tokens as SentencePiece does.
using TokenType = pieces::ModelFile::Piece::Type;

void refuse_vocabulary_if(bool found, const char* what) {
  if (found)
    throw UsageError(
        fmt::format("llama.cpp would split text otherwise than this vocabulary does, which {}.\n  Export with --to "
                    "huggingface, or train with the tokenizer.json of a model that llama.cpp runs.",
                    what));
}

/// The pre-tokenizer of llama.cpp that cuts words as this one does. Each name also says whether merges can be skipped.
std::string pre_tokenizer_of(const bpe::Tokenizer& model) {
  using bpe::Cut;
  constexpr std::string_view tekken =
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto is = [&](std::initializer_list<Cut> cuts) {
    return std::ranges::equal(model.cuts, cuts, {}, &bpe::CutStep::cut);
  };
  refuse_vocabulary_if(model.prefix != SpacePrefix::never, "puts a space before a text");
  if (is({Cut::llama3})) return model.whole_words ? "llama-bpe" : "dbrx";
  if (is({Cut::pattern}) && model.whole_words && model.cuts[0].pattern->text() == tekken &&
      model.cuts[0].pattern->options().behavior == bpe::SplitPattern::Behavior::isolated)
    return "tekken";
  refuse_vocabulary_if(model.whole_words || !(is({Cut::gpt2}) || is({Cut::qwen2}) || is({Cut::each_digit, Cut::gpt2})),
                       "has a pre_tokenizer that llama.cpp lacks");
  return is({Cut::gpt2}) ? "gpt-2" : is({Cut::qwen2}) ? "qwen2" : "smollm";
}

void warn_of_first_space(SpacePrefix prefix) {
  if (prefix != SpacePrefix::first) return;
  log::warning(
      "llama.cpp puts a space after each special token, and before a text that begins with one. This tokenizer does "
      "not, so such texts get other ids there, as they do for the original model");
}

/// llama.cpp joins any two neighbours that make a token, and the token with the highest score first.
void score_by_merges(const bpe::Tokenizer& model, TokenTable& table) {
  refuse_vocabulary_if(model.fallback.empty() || std::ranges::count(model.fallback, -1) > 0, "has no byte_fallback");
  refuse_vocabulary_if(model.cuts_at_spaces, "splits at each space");
  std::unordered_set<std::string_view> spelled;
  for (const int32_t id : model.spelled) spelled.insert(model.tokens[id]);
  size_t joins = 0;
  for (const int32_t id : model.spelled) {
    const std::string_view token = model.tokens[id];
    for (size_t cut = 1; cut < token.size() && table.types[id] == static_cast<int32_t>(TokenType::normal); ++cut)
      joins += spelled.contains(token.substr(0, cut)) && spelled.contains(token.substr(cut)) ? 1 : 0;
  }
  refuse_vocabulary_if(joins > model.merges.size(), "does not have SentencePiece's merges");
  table.scores.assign(table.tokens.size(), -static_cast<float>(model.merges.size()));
  for (size_t rank = model.merges.size(); rank-- > 0;)
    table.scores[model.merges[rank].result] = -static_cast<float>(rank);
  for (const int32_t id : model.fallback) table.types[id] = static_cast<int32_t>(TokenType::byte);
  table.add_space_prefix = model.normalizer_adds_space || model.prefix != SpacePrefix::never;
  warn_of_first_space(model.prefix);
}

void describe_bpe(const Vocabulary& vocabulary, TokenTable& table) {
  const bpe::Tokenizer model = bpe::read_model(nlohmann::json::parse(vocabulary.file_content()).at("tokenizer"));
  for (size_t id = 0; id < table.types.size(); ++id) {
    if (id >= model.tokens.size() || model.tokens[id].empty())
      table.types[id] = static_cast<int32_t>(TokenType::unused);
  }
  refuse_vocabulary_if(model.form > bpe::Tokenizer::Form::nfc, "has a normalizer");
  if (model.form == bpe::Tokenizer::Form::nfc)
    log::warning(
        "llama.cpp does not apply this tokenizer's NFC, so give it text that is in that form, as most text is");
  if (model.of_characters) return score_by_merges(model, table);
  const auto is_ascii_token = [&](int32_t id) { return model.tokens[id].size() == 1 && is_ascii(model.tokens[id][0]); };
  if (const auto lacking = 128 - std::ranges::count_if(model.spelled, is_ascii_token); lacking > 0)
    log::warning(
        fmt::format("this tokenizer has no token for {}, and llama.cpp gives other ids around those, as it does for "
                    "the original model",
                    counted(lacking, "control character")));
  table.model = "gpt2";
  table.pre = pre_tokenizer_of(model);
  for (const bpe::Tokenizer::Merge& merge : model.merges)
    table.merges.push_back(table.tokens[merge.left] + " " + table.tokens[merge.right]);
}

void describe_pieces(const Vocabulary& vocabulary, const PieceSettings& settings, TokenTable& table) {
  const pieces::ModelFile model = pieces::parse_model(vocabulary.file_content());
  refuse_vocabulary_if(model.type != pieces::ModelFile::Type::bpe, "is a unigram model, or another that is not BPE");
  refuse_vocabulary_if(!model.rules.empty() || model.remove_extra_spaces, "normalizes text");
  refuse_vocabulary_if(!model.byte_fallback || model.space_as_suffix || !model.escape_spaces,
                       "has no byte_fallback, or treats spaces otherwise");
  table.scores.resize(table.tokens.size());
  for (size_t id = 0; id < model.pieces.size(); ++id) {
    table.scores[id] = model.pieces[id].score;
    if (model.pieces[id].type != TokenType::normal) table.types[id] = static_cast<int32_t>(model.pieces[id].type);
  }
  table.add_space_prefix = model.add_dummy_space && settings.prefix != SpacePrefix::never;
  warn_of_first_space(settings.prefix.value_or(SpacePrefix::always));
}

}  // namespace

TokenTable token_table(const Vocabulary& vocabulary, const VocabularyOptions& options, const PieceSettings& settings) {
  using Kind = VocabularyOptions::Kind;
  refuse_vocabulary_if(options.kind == Kind::word || options.kind == Kind::character,
                       "is a list of words or of characters");
  TokenTable table{.model = "llama", .pre = "default", .tokens = token_names(vocabulary, options)};
  table.types.assign(table.tokens.size(), static_cast<int32_t>(TokenType::normal));
  for (const AddedToken& token : vocabulary.added_tokens().all()) {
    refuse_vocabulary_if(token.strips_left || token.strips_right, "has an added token with lstrip or rstrip");
    table.types.at(token.id) = static_cast<int32_t>(token.id == vocabulary.unknown_token() ? TokenType::unknown
                                                    : token.special                        ? TokenType::control
                                                                                           : TokenType::user_defined);
  }
  options.kind == Kind::bpe ? describe_bpe(vocabulary, table) : describe_pieces(vocabulary, settings, table);
  return table;
}

}  // namespace flowtrain::gguf
