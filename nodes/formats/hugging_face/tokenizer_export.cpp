#include "nodes/formats/hugging_face/tokenizer_export.h"

#include <fmt/core.h>

#include <unordered_map>

#include "nodes/common/errors.h"
#include "nodes/common/json.h"
#include "nodes/common/text/base64.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/sentencepiece/splitter.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Kind = VocabularyOptions::Kind;
using Names = std::vector<std::string>;
using Piece = pieces::ModelFile::Piece;

Json ids_by_name(const Names& names) {
  Json ids = Json::object();
  for (size_t id = 0; id < names.size(); ++id) ids[names[id]] = id;
  return ids;
}

Json replacing(const char* kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

Json splitting(const char* pattern, const char* behavior) {
  return {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", behavior}, {"invert", false}};
}

void check_expressible(const pieces::ModelFile& model, const VocabularyOptions& options) {
  const auto refuse_if = [&](bool found, const char* setting) {
    if (!found) return;
    throw UsageError(
        fmt::format("{}.file: a tokenizer.json cannot give the ids of a SentencePiece model with {}.\n  Train with a "
                    "vocabulary that flowtrain learns by default, or use this model through `flowtrain generate`.",
                    options.key(), setting));
  };
  const auto has = [&](Piece::Type type) { return std::ranges::count(model.pieces, type, &Piece::type) > 0; };
  refuse_if(model.type == pieces::ModelFile::Type::word, "model_type = word");
  refuse_if(model.space_as_suffix, "treat_whitespace_as_suffix");
  // Rules would rewrite a symbol there before it is matched.
  const bool plain_unigram = model.type == pieces::ModelFile::Type::unigram && model.rules.empty();
  refuse_if(has(Piece::Type::user_defined) && !plain_unigram,
            "user_defined_symbols, unless it is a unigram model that does not normalize");
  refuse_if(has(Piece::Type::unused), "unused pieces");
}

Json normalizer_of(const pieces::ModelFile& model) {
  const std::string_view space = model.escape_spaces ? pieces::space_mark : " ";
  Json steps = Json::array();
  if (!model.rules.empty())
    steps.push_back({{"type", "Precompiled"}, {"precompiled_charsmap", to_base64(model.rules)}});
  if (model.remove_extra_spaces) {
    steps.push_back(replacing("Regex", R"(\A +| +\z)", ""));
    steps.push_back(replacing("Regex", " {2,}", " "));
  }
  if (model.add_dummy_space) steps.push_back({{"type", "Prepend"}, {"prepend", space}});
  steps.push_back(replacing("String", " ", space));
  return {{"type", "Sequence"}, {"normalizers", steps}};
}

/// SentencePiece joins the pair whose result scores highest, so every way to cut a piece in two is a merge.
Json merges_of(const pieces::ModelFile& model) {
  std::vector<const Piece*> normal;
  std::unordered_map<std::string_view, const Piece*> by_text;
  for (const Piece& piece : model.pieces) {
    if (piece.type == Piece::Type::normal) by_text[piece.text] = normal.emplace_back(&piece);
  }
  std::ranges::stable_sort(normal, std::greater(), &Piece::score);
  Json merges = Json::array();
  for (const Piece* piece : normal) {
    const std::string_view text = piece->text;
    for (size_t cut = 1; cut < text.size(); ++cut) {
      if (by_text.contains(text.substr(0, cut)) && by_text.contains(text.substr(cut))) {
        merges.push_back(Json::array({text.substr(0, cut), text.substr(cut)}));
      }
    }
  }
  return merges;
}

Json scored_pieces(const pieces::ModelFile& model, const Names& names) {
  // The library would match the names of bytes and of control symbols in the text, were they not the last resort.
  constexpr double never = -1000;
  const pieces::PieceTable table(model);
  Json scored = Json::array();
  for (size_t id = 0; id < names.size(); ++id) {
    const Piece::Type type = id < model.pieces.size() ? model.pieces[id].type : Piece::Type::control;
    const bool matches = type == Piece::Type::normal || type == Piece::Type::user_defined;
    scored.push_back(Json::array({names[id], matches ? table.entries[id].score : never}));
  }
  return scored;
}

Json sentencepiece_tokenizer(const Vocabulary& vocabulary, const VocabularyOptions& options, const Names& names) {
  const pieces::ModelFile model = pieces::parse_model(vocabulary.file_content());
  check_expressible(model, options);
  Json decoders = {replacing("String", pieces::space_mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (model.add_dummy_space) decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  Json tokenizer = {{"normalizer", normalizer_of(model)}, {"decoder", {{"type", "Sequence"}, {"decoders", decoders}}}};
  if (model.type == pieces::ModelFile::Type::unigram) {
    tokenizer["model"] = {
        {"type", "Unigram"}, {"unk_id", vocabulary.unknown_token()}, {"vocab", scored_pieces(model, names)}};
    // Beside an unknown character even the last resort wins, so the usual names are cut where no piece reaches across.
    tokenizer["pre_tokenizer"] = splitting("<0(?=x[0-9A-F]{2}>)|</?(?=(?:s|unk|pad)>)", "MergedWithPrevious");
  } else {
    tokenizer["model"] = {{"type", "BPE"},
                          {"unk_token", names[vocabulary.unknown_token()]},
                          {"fuse_unk", true},
                          {"vocab", ids_by_name(names)},
                          {"merges", merges_of(model)}};
  }
  tokenizer["model"]["byte_fallback"] = model.byte_fallback;
  return tokenizer;
}

Json listed_tokenizer(Kind kind, const Names& names, const std::string& unknown) {
  Json model = {{"vocab", ids_by_name(names)}, {"unk_token", unknown}};
  if (kind == Kind::character) {
    model.update({{"type", "BPE"}, {"merges", Json::array()}});
    return {{"model", model}, {"decoder", {{"type", "Fuse"}}}};
  }
  model["type"] = "WordLevel";
  return {{"model", model}, {"pre_tokenizer", splitting("[ \t\n\v\f\r]+", "Removed")}};
}

Names bpe_names(const Vocabulary& vocabulary) {
  const Json tokenizer = Json::parse(vocabulary.file_content()).at("tokenizer");
  Names names(vocabulary.size());
  for (size_t id = 0; id < names.size(); ++id) names[id] = fmt::format("<unused {}>", id);
  for (const auto& [name, id] : tokenizer["model"]["vocab"].items()) names.at(id) = name;
  for (const Json& added : tokenizer.value("added_tokens", Json::array())) names.at(added["id"]) = added["content"];
  return names;
}

}  // namespace

Json putting_first(const std::string& name, int32_t id) {
  const auto item = [](const char* kind, const std::string& which) {
    return Json{{kind, {{"id", which}, {"type_id", 0}}}};
  };
  return {{"type", "TemplateProcessing"},
          {"single", {item("SpecialToken", name), item("Sequence", "A")}},
          {"pair", {item("SpecialToken", name), item("Sequence", "A"), item("Sequence", "B")}},
          {"special_tokens", {{name, {{"id", name}, {"ids", Json::array({id})}, {"tokens", Json::array({name})}}}}}};
}

Names token_names(const Vocabulary& vocabulary, const VocabularyOptions& options) {
  if (options.kind == Kind::bpe) return bpe_names(vocabulary);
  if (options.kind != Kind::sentencepiece) return Json::parse(vocabulary.file_content()).at("tokens");
  Names names;
  for (const Piece& piece : pieces::parse_model(vocabulary.file_content()).pieces) {
    names.push_back(repair_utf8(piece.text));
  }
  // The end token of a model that was trained with none.
  std::string end = "</s>";
  while (std::ranges::count(names, end) > 0) end.insert(1, "/");
  names.resize(vocabulary.size(), end);
  return names;
}

std::string tokenizer_json(const Vocabulary& vocabulary, const VocabularyOptions& options) {
  if (options.kind == Kind::mapped)
    throw UsageError(
        "vocab.kind: a tokenizer.json cannot give the ids of a \"mapped\" vocabulary.\n  Use `flowtrain generate`.");
  const Names names = token_names(vocabulary, options);
  Json tokenizer;
  if (options.kind == Kind::bpe) {
    tokenizer = Json::parse(vocabulary.file_content()).at("tokenizer");
  } else {
    tokenizer = options.kind == Kind::sentencepiece
                    ? sentencepiece_tokenizer(vocabulary, options, names)
                    : listed_tokenizer(options.kind, names, names[vocabulary.unknown_token()]);
    for (const int32_t id : {vocabulary.unknown_token(), vocabulary.end_token()}) {
      tokenizer["added_tokens"].push_back(bpe::added_token_json(id, names[id]));
    }
  }
  tokenizer["version"] = "1.0";
  tokenizer["truncation"] = tokenizer["padding"] = nullptr;
  tokenizer["post_processor"] = putting_first(names[vocabulary.end_token()], vocabulary.end_token());
  return tokenizer.dump() + "\n";
}

std::string tokenizer_config_json(const Vocabulary& vocabulary, const VocabularyOptions& options, int64_t length) {
  const Names names = token_names(vocabulary, options);
  const std::string& end = names[vocabulary.end_token()];
  Json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                 {"model_input_names", Json::array({"input_ids", "attention_mask"})},
                 {"model_max_length", length},
                 {"clean_up_tokenization_spaces", false},
                 {"bos_token", end},
                 {"pad_token", end}};
  if (options.kind == Kind::bpe) {
    config.update(Json::parse(vocabulary.file_content()).at("settings"));
  } else {
    config.update({{"unk_token", names[vocabulary.unknown_token()]}, {"split_special_tokens", true}});
  }
  config["eos_token"] = end;
  return config.dump(2) + "\n";
}

}  // namespace flowtrain
