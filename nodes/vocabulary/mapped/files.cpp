#include "nodes/vocabulary/mapped/files.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/base64.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/version.h"
#include "nodes/vocabulary/listed_vocabulary.h"
#include "nodes/vocabulary/tokenizer_files.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Entries = std::vector<std::pair<std::string, int64_t>>;

constexpr int mapped_version = 1;

/// M2M-100's language tokens follow its vocab.json in these orders, which no file of a model holds.
constexpr std::string_view m2m_languages =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy "
    "id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru "
    "sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu";
constexpr std::string_view wmt21_languages = "en ha is ja cs ru zh de";

[[noreturn]] void refuse_table(const std::string& cause) {
  throw std::runtime_error(
      fmt::format("is no table of pieces and their ids: {}.\n  Copy or download it again.", cause));
}

Entries entries_of_yaml(const std::string& content) try {
  const YAML::Node table = YAML::Load(content);
  if (!table.IsMap()) refuse_table("it has no lines such as `</s>: 0`");
  Entries entries;
  for (const auto& entry : table)
    entries.emplace_back(
        entry.first.IsNull()
            ? (content[entry.first.Mark().pos] == '~' ? "~" : content.substr(entry.first.Mark().pos, 4))
            : entry.first.as<std::string>(),
        entry.second.as<int64_t>());
  return entries;
} catch (const YAML::Exception& error) {
  refuse_table(fmt::format("line {}: {}", error.mark.line + 1, error.msg));
}

Entries entries_of_json(const std::string& content) {
  limits::check_json_depth(content);
  const Json table = Json::parse(content, nullptr, false);
  if (!table.is_object()) refuse_table("it is cut short, or is no JSON object");
  Entries entries;
  for (const auto& [piece, id] : table.items())
    entries.emplace_back(piece, id.is_number_integer() ? id.get<int64_t>() : -1);
  return entries;
}

void add_spare_token(MappedTokens& mapped, size_t id) {
  mapped.tokens.resize(std::max(mapped.tokens.size(), id + 1));
  mapped.tokens[id] = fmt::format("<unused {}>", id);
  mapped.specials.push_back(static_cast<int32_t>(id));
}

/// An id that no entry has gets a token that no text gives.
void place_entries(const Entries& entries, MappedTokens& mapped) {
  std::vector<std::string>& tokens = mapped.tokens;
  for (const auto& [piece, id] : entries) {
    if (id < 0 || id >= 1 << 24 || piece.empty() || !is_utf8(piece))
      refuse_table(toml_string(piece) + " is no piece with an id from 0 to 16,777,215");
    if (id >= std::ssize(tokens)) tokens.resize(id + 1);
    if (!tokens[id].empty() && tokens[id] != piece) refuse_table(fmt::format("two pieces have the id {}", id));
    tokens[id] = piece;
  }
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].empty()) add_spare_token(mapped, id);
  }
}

std::string model_beside(const Path& list, const char* name) {
  for (const Path& file : {list.parent_path() / name, list.parent_path() / "sentencepiece.bpe.model"}) {
    if (std::filesystem::exists(file)) return read_file(file, limits::vocabulary_bytes);
  }
  return {};
}

/// Adds what the tokenizer of `transformers` has beside its vocab.json, and spare rows up to the model's size.
void add_tokenizer_settings(const VocabularyOptions& options, MappedTokens& mapped) {
  const Json config = json_beside(options.file, "tokenizer_config.json");
  const bool is_m2m = std::filesystem::exists(options.file.parent_path() / "sentencepiece.bpe.model");
  if (is_m2m) {
    for_each_word(config.value("language_codes", Json()) == "wmt21" ? wmt21_languages : m2m_languages,
                  [&](std::string_view code) {
                    mapped.specials.push_back(static_cast<int32_t>(mapped.tokens.size()));
                    mapped.tokens.push_back(fmt::format("__{}__", code));
                  });
  }
  Entries added;
  const Json listed = config.value("added_tokens_decoder", Json::object());
  for (const auto& [number, item] : listed.items()) {
    const int64_t id = std::strtoll(number.c_str(), nullptr, 10);
    if (id < std::ssize(mapped.tokens) || options.side != VocabularySide::both) continue;
    added.emplace_back(item.at("content"), id);
    (item.value("special", false) ? mapped.specials : mapped.symbols).push_back(static_cast<int32_t>(id));
  }
  // M2M-100's embedding has a few rows to spare, and OPUS-MT's has none.
  const int64_t named = std::ssize(mapped.tokens) + std::ssize(added);
  if (options.size - named > (is_m2m ? 128 : 0))
    throw std::runtime_error(
        fmt::format("has {} tokens with the added ones, but the model has {}.\n  Put the vocabulary there that it was "
                    "trained with.",
                    named, options.size));
  place_entries(added, mapped);
  for (const char* name : {"<s>", "<pad>"}) {
    const auto found = std::ranges::find(mapped.tokens, name);
    if (found != mapped.tokens.end()) mapped.specials.push_back(static_cast<int32_t>(found - mapped.tokens.begin()));
  }
  while (is_m2m && std::ssize(mapped.tokens) < options.size) add_spare_token(mapped, mapped.tokens.size());
}

MappedTokens read_table(const std::string& content, const VocabularyOptions& options) {
  MappedTokens mapped{.source_model = model_beside(options.file, "source.spm"),
                      .target_model = model_beside(options.file, "target.spm")};
  place_entries(is_yaml_name(options.file.native()) ? entries_of_yaml(content) : entries_of_json(content), mapped);
  if (options.side == VocabularySide::source) mapped.target_model = mapped.source_model;
  if (options.side == VocabularySide::target) mapped.source_model = mapped.target_model;
  const auto begins_word = [](const std::string& token) { return token.starts_with("\u2581"); };
  if ((mapped.source_model.empty() || mapped.target_model.empty()) &&
      (mapped.source_model != mapped.target_model ||
       std::ranges::count_if(mapped.tokens, begins_word) > std::ssize(mapped.tokens) / 10))
    throw std::runtime_error(
        "lists SentencePiece's pieces, but lacks source.spm or target.spm beside it.\n  Put the models there that "
        "split its texts.");
  if (options.origin == VocabularyOptions::Origin::hugging_face) add_tokenizer_settings(options, mapped);
  return mapped;
}

}  // namespace

MappedTokens read_mapped(const std::string& content, const VocabularyOptions& options) try {
  MappedTokens mapped =
      options.file.extension() == mapped_extension ? parse_stored_mapped(content) : read_table(content, options);
  for (const std::string& symbol : options.symbols) {
    const auto id = static_cast<int32_t>(std::ranges::find(mapped.tokens, symbol) - mapped.tokens.begin());
    if (id == std::ssize(mapped.tokens)) mapped.tokens.push_back(symbol);
    if (std::ranges::count(mapped.symbols, id) + std::ranges::count(mapped.specials, id) == 0)
      mapped.symbols.push_back(id);
  }
  return mapped;
} catch (const Json::exception& error) {
  throw std::runtime_error(
      fmt::format("is damaged, or its settings are: {}.\n  Copy or download them again.", error.what()));
}

std::string stored_text_of(const MappedTokens& tokens) {
  Json json{{"format", mapped_version},
            {"tokens", tokens.tokens},
            {"specials", tokens.specials},
            {"symbols", tokens.symbols},
            {"target_model", to_base64(tokens.target_model)}};
  if (tokens.source_model != tokens.target_model) json["source_model"] = to_base64(tokens.source_model);
  return json.dump() + "\n";
}

MappedTokens parse_stored_mapped(const std::string& content) {
  limits::check_json_depth(content);
  const Json json = Json::parse(content);
  if (json.at("format") > mapped_version) throw LaterFormat(json["format"].dump(), mapped_version);
  const auto model = [&](const char* key) {
    return from_base64(json.value(key, json.at("target_model").get<std::string>())).value_or("damaged");
  };
  MappedTokens mapped{json.at("tokens"), model("source_model"), model("target_model"), json.at("specials"),
                      json.at("symbols")};
  const auto is_outside = [&](int32_t id) { return id < 0 || id >= std::ssize(mapped.tokens); };
  if (std::ranges::any_of(mapped.specials, is_outside) || std::ranges::any_of(mapped.symbols, is_outside))
    refuse_table("a special token is not among them");
  return mapped;
}

}  // namespace flowtrain
