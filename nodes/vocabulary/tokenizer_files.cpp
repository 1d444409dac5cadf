#include "nodes/vocabulary/tokenizer_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/sentencepiece/model.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Files = std::map<std::string, std::string>;

/// Parses one of the files, but for a tokenizer's model, which is most of it. Empty if there is no such object.
Json settings_in(const Files& files, const char* name) {
  if (!files.contains(name)) return Json::object();
  limits::check_json_depth(files.at(name));
  const auto keep = [](int depth, Json::parse_event_t event, const Json& key) {
    return depth != 1 || event != Json::parse_event_t::key || (key != "model" && key != "tokenizer");
  };
  Json json = Json::parse(files.at(name), keep, false);
  return json.is_object() ? json : Json::object();
}

/// A special token is named by a string, or by a table with its `content`.
std::string spelling_under(const Json& config, const char* key) {
  Json value = config.value(key, Json());
  if (value.is_object()) value = value.value("content", Json());
  return value.is_string() ? value.get<std::string>() : "";
}

ChatSettings chat_settings_in(const Json& config) {
  ChatSettings chat;
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token", "sep_token"}) {
    if (const std::string spelling = spelling_under(config, key); !spelling.empty()) chat.variables[key] = spelling;
  }
  const Json source = config.value("chat_template", Json());
  if (source.is_string()) chat.source = source;
  for (const Json& named : source.is_array() ? source : Json::array()) {
    if (named.at("name") == "default") chat.source = named.at("template");
  }
  return chat;
}

ChatSettings chat_settings_beside(const Path& tokenizer) {
  Json config = json_beside(tokenizer, "special_tokens_map.json");
  config.update(json_beside(tokenizer, "tokenizer_config.json"));
  const Path own_file = tokenizer.parent_path() / "chat_template.jinja";
  if (std::filesystem::exists(own_file))
    config["chat_template"] = repair_utf8(read_file(own_file, limits::settings_bytes));
  return chat_settings_in(config);
}

/// The added tokens of a folder, by id. Each version of `transformers` has listed them in another file.
std::map<int32_t, AddedToken> added_tokens_in(const Files& files) {
  std::map<int32_t, AddedToken> tokens;
  const Json config = settings_in(files, "tokenizer_config.json");
  const Json by_spelling = settings_in(files, "added_tokens.json");
  const std::string specials = config.dump() + settings_in(files, "special_tokens_map.json").dump();
  for (const auto& [text, id] : by_spelling.items())
    tokens[id] = {id, text, specials.find(Json(text).dump()) != std::string::npos};
  for (const Json& item : settings_in(files, "tokenizer.json").value("added_tokens", Json::array()))
    tokens[item.at("id")] = bpe::read_added_token(item.at("id"), item);
  const Json by_id = config.value("added_tokens_decoder", Json::object());
  for (const auto& [number, item] : by_id.items()) {
    int32_t id = -1;
    std::from_chars(number.data(), number.data() + number.size(), id);
    tokens[id] = bpe::read_added_token(id, item);
  }
  if (!tokens.empty() && (tokens.begin()->first < 0 || tokens.rbegin()->first >= bpe::most_tokens))
    throw std::runtime_error(
        "has an added token with an impossible id beside it.\n  Copy or download those files again.");
  return tokens;
}

/// The id of the token that `key` names in the tokenizer's settings, or -1.
int32_t id_under(const Files& files, const char* key, const char* usual) {
  std::string spelling = spelling_under(settings_in(files, "tokenizer_config.json"), key);
  if (spelling.empty()) spelling = usual;
  for (const auto& [id, token] : added_tokens_in(files)) {
    if (token.text == spelling) return id;
  }
  if (!files.contains("tokenizer.model")) return -1;
  const auto all = pieces::parse_model(files.at("tokenizer.model")).pieces;
  const auto found = std::ranges::find(all, spelling, &pieces::ModelFile::Piece::text);
  return found == all.end() ? -1 : static_cast<int32_t>(found - all.begin());
}

PieceSettings piece_settings_in(const Files& files) {
  const Json config = settings_in(files, "tokenizer_config.json");
  PieceSettings settings{.end = id_under(files, "eos_token", "</s>")};
  settings.prefix = config.value("add_prefix_space", Json()) == false ? SpacePrefix::never
                    : config.value("legacy", Json()) == true          ? SpacePrefix::always
                                                                      : SpacePrefix::first;
  for (const auto& entry : added_tokens_in(files)) settings.added.push_back(entry.second);
  return settings;
}

void read_translation_conventions(const Path& tokenizer, const Json& config, Conventions& conventions) {
  if (json_beside(tokenizer, "tokenizer_config.json").value("legacy_behaviour", Json()) == true)
    throw std::runtime_error(
        "has legacy_behaviour set beside it, which puts the language last.\n  Save the tokenizer without that.");
  Json settings = config;
  const Json generation = json_beside(tokenizer, "generation_config.json");
  for (const auto& [key, value] : generation.items()) {
    if (!value.is_null()) settings[key] = value;
  }
  conventions.start = config.at("decoder_start_token_id").get<int32_t>();
  conventions.needs_languages = config["model_type"] == "m2m_100";
  for (const Json& words : settings.value("bad_words_ids", Json())) {
    if (words.size() == 1) conventions.banned.push_back(words.at(0));
  }
}

Conventions hugging_face_conventions(const Path& tokenizer) {
  Conventions conventions;
  Files& files = conventions.origin_files;
  for (const char* name :
       {"added_tokens.json", "chat_template.jinja", "config.json", "generation_config.json", "merges.txt",
        "special_tokens_map.json", "tokenizer.json", "tokenizer.model", "tokenizer_config.json", "vocab.json",
        "target_vocab.json", "source.spm", "target.spm", "sentencepiece.bpe.model"}) {
    const Path file = tokenizer.parent_path() / name;
    if (std::filesystem::exists(file)) files[name] = read_file(file, limits::vocabulary_bytes);
  }
  const Json config = json_beside(tokenizer, "config.json");
  if (const Json type = config.value("model_type", Json()); type == "marian" || type == "m2m_100") {
    read_translation_conventions(tokenizer, config, conventions);
    return conventions;
  }
  conventions.start = start_token_in(files);
  Json stops = json_beside(tokenizer, "generation_config.json").value("eos_token_id", Json());
  if (stops.is_null()) stops = config.value("eos_token_id", Json());
  for (const Json& id : stops) conventions.stops.push_back(id);
  if (tokenizer.filename() == "tokenizer.model") conventions.pieces = piece_settings_in(files);
  return conventions;
}

/// Calls `read`, and puts the tokenizer's name before its errors.
template <class Read>
auto reading_beside(const Path& tokenizer, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    throw std::runtime_error(
        fmt::format("{} has settings beside it that are damaged: {}.\n  Copy or download them again.",
                    tokenizer.string(), error.what()));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(tokenizer.string() + " " + error.what());
  }
}

}  // namespace

Json json_beside(const Path& tokenizer, const char* name) {
  const Path file = tokenizer.parent_path() / name;
  if (!std::filesystem::exists(file)) return Json::object();
  Json json;
  try {
    json = Json::parse(limits::read_json_text(file, limits::settings_bytes), nullptr, false);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("needs the file beside it: {}", error.what()));
  }
  if (json.is_object()) return json;
  throw std::runtime_error(fmt::format("has a damaged {} beside it.\n  Copy or download that again.", name));
}

int32_t start_token_in(const Files& files) {
  if (!files.contains("tokenizer.json"))
    return settings_in(files, "tokenizer_config.json").value("add_bos_token", Json(true)) == true
               ? id_under(files, "bos_token", "<s>")
               : -1;
  const Json whole = settings_in(files, "tokenizer.json").value("post_processor", Json());
  for (const Json& step : whole.contains("processors") ? whole["processors"] : Json::array({whole})) {
    if (step.contains("cls")) return step["cls"].at(1);
    if (!step.contains("single") || !step["single"].at(0).contains("SpecialToken")) continue;
    const Json& ids =
        step.at("special_tokens").at(step["single"][0]["SpecialToken"].at("id").get<std::string>()).at("ids");
    if (ids.size() != 1 || !step["single"].at(1).contains("Sequence"))
      throw std::runtime_error(
          "has a post_processor that puts several tokens before a text, and flowtrain supports one.\n  Name another "
          "model.");
    return ids[0];
  }
  return -1;
}

ChatSettings read_chat_settings(const VocabularyOptions& options) {
  using Origin = VocabularyOptions::Origin;
  const bool bpe = options.kind == VocabularyOptions::Kind::bpe;
  ChatSettings chat;
  if (const auto stored = options.origin == Origin::checkpoint
                              ? read_stored_conventions(options.file.parent_path(), false)
                              : std::nullopt) {
    chat = stored->chat;
  } else if (bpe && options.file.extension() == ".bpe") {
    chat = reading_beside(options.file, [&] {
      const Files files{{"", read_file(options.file, limits::vocabulary_bytes)}};
      return chat_settings_in(settings_in(files, "").value("settings", Json::object()));
    });
  } else if (bpe || options.origin == Origin::hugging_face) {
    chat = reading_beside(options.file, [&] { return chat_settings_beside(options.file); });
  }
  if (!options.chat_template.empty()) chat.source = options.chat_template;
  return chat;
}

Conventions read_conventions(const VocabularyOptions& options) {
  Conventions conventions;
  if (options.origin == VocabularyOptions::Origin::checkpoint)
    conventions = read_stored_conventions(options.file.parent_path(), true).value_or(Conventions());
  if (options.origin == VocabularyOptions::Origin::hugging_face)
    conventions = reading_beside(options.file, [&] { return hugging_face_conventions(options.file); });
  conventions.chat = read_chat_settings(options);
  return conventions;
}

}  // namespace flowtrain
