#include "nodes/formats/hugging_face/origin_files.h"

#include <algorithm>
#include <utility>

#include "nodes/formats/hugging_face/config_file.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/chat_format.h"
#include "nodes/vocabulary/sentencepiece/model.h"
#include "nodes/vocabulary/tokenizer_files.h"

namespace flowtrain::hugging_face {
namespace {

using FilesByName = std::map<std::string, std::string>;

Json json_in(const FilesByName& files, const char* name) {
  return files.contains(name) ? Json::parse(files.at(name)) : Json::object();
}

/// Lets `change` edit a file of JSON, which need not exist, and writes that anew if it did.
template <class Change>
void edit_json(FilesByName& files, const char* name, const Change& change) {
  const Json before = json_in(files, name);
  Json after = before;
  change(after);
  if (after != before) files[name] = after.dump(after.contains("model") ? -1 : 2) + "\n";
}

/// The tokens that `vocab.symbols` has added since the files were written.
std::vector<AddedToken> unlisted_symbols(const SavedModel& model, const FilesByName& files) {
  const Json tokenizer = json_in(files, "tokenizer.json");
  std::vector<AddedToken> symbols = model.vocabularies.target().added_tokens().all();
  std::vector<AddedToken> listed = model.vocabularies.conventions().pieces.added;
  for (const Json& item : tokenizer.value("added_tokens", Json::array())) listed.push_back({item.at("id")});
  size_t pieces = 0;
  if (files.contains("tokenizer.model")) {
    pieces = pieces::parse_model(files.at("tokenizer.model")).pieces.size();
  } else if (model.vocabulary_options.at(0).kind == VocabularyOptions::Kind::mapped) {
    pieces = json_in(files, "vocab.json").size();
  } else if (model.vocabulary_options.at(0).kind != VocabularyOptions::Kind::bpe) {
    pieces = tokenizer.at("model").at("vocab").size();
  }
  std::erase_if(symbols, [&](const AddedToken& token) {
    return token.special || std::cmp_less(token.id, pieces) ||
           std::ranges::count(listed, token.id, &AddedToken::id) > 0;
  });
  std::ranges::sort(symbols, {}, &AddedToken::id);
  return symbols;
}

void list_symbols(const std::vector<AddedToken>& symbols, FilesByName& files) {
  if (symbols.empty()) return;
  const auto list_in = [&](const char* name, const auto& add) {
    edit_json(files, name, [&](Json& json) {
      for (const AddedToken& token : symbols) add(json, token, bpe::added_token_json(token.id, token.text, false));
    });
  };
  if (files.contains("tokenizer.json"))
    list_in("tokenizer.json",
            [](Json& json, const AddedToken& /*token*/, const Json& item) { json["added_tokens"].push_back(item); });
  if (files.contains("added_tokens.json") || files.contains("tokenizer.model"))
    list_in("added_tokens.json",
            [](Json& json, const AddedToken& token, const Json& /*item*/) { json[token.text] = token.id; });
  list_in("tokenizer_config.json", [](Json& json, const AddedToken& token, Json item) {
    item.erase("id");
    if (json.contains("added_tokens_decoder")) json["added_tokens_decoder"][std::to_string(token.id)] = item;
  });
}

void set_start(const Vocabularies& vocabularies, FilesByName& files) {
  const int32_t start = vocabularies.start_token();
  if (start_token_in(files) == start) return;
  const AddedToken* token = vocabularies.target().added_tokens().with_id(start);
  if (files.contains("tokenizer.json"))
    edit_json(files, "tokenizer.json", [&](Json& json) {
      json["post_processor"] = token != nullptr ? putting_first(token->text, start) : Json();
    });
  edit_json(files, "tokenizer_config.json", [&](Json& json) {
    json["add_bos_token"] = token != nullptr;
    if (token != nullptr) json["bos_token"] = token->text;
  });
}

void set_stops(const std::vector<int32_t>& stops, FilesByName& files) {
  const Json config = json_in(files, "config.json");
  const Json given =
      json_in(files, "generation_config.json").value("eos_token_id", config.value("eos_token_id", Json()));
  if (std::ranges::all_of(stops, [&](int32_t id) { return std::count(given.begin(), given.end(), id) > 0; })) return;
  edit_json(files, "generation_config.json", [&](Json& json) { json["eos_token_id"] = stops; });
}

void set_template(const std::string& source, FilesByName& files) {
  const Json given = json_in(files, "tokenizer_config.json").value("chat_template", Json());
  if (files.contains("chat_template.jinja")) {
    if (!source.empty()) files["chat_template.jinja"] = source;
  } else if (!source.empty() && given != Json(source) &&
             std::count(given.begin(), given.end(), Json{{"name", "default"}, {"template", source}}) == 0) {
    edit_json(files, "tokenizer_config.json", [&](Json& json) { json["chat_template"] = source; });
  }
}

}  // namespace

void list_new_symbols(const SavedModel& model, FilesByName& files) {
  const std::vector<AddedToken> symbols = unlisted_symbols(model, files);
  // With no tokenizer.json, only this table can list them.
  if (!symbols.empty() && !files.contains("tokenizer.json"))
    edit_json(files, "tokenizer_config.json", [](Json& json) { json.emplace("added_tokens_decoder", Json::object()); });
  list_symbols(symbols, files);
}

void update_token_files(const SavedModel& model, FilesByName& files) {
  const Vocabularies& vocabularies = model.vocabularies;
  list_symbols(unlisted_symbols(model, files), files);
  set_start(vocabularies, files);
  set_stops(model.knows_chats ? vocabularies.chat().stop_tokens() : vocabularies.stop_tokens(), files);
  set_template(model.knows_chats ? vocabularies.chat().source() : vocabularies.conventions().chat.source, files);
  const auto& variables = vocabularies.conventions().chat.variables;
  edit_json(files, "tokenizer_config.json", [&](Json& json) {
    // A chat's special tokens are found by their spelling.
    if (model.knows_chats && json.contains("split_special_tokens")) json["split_special_tokens"] = false;
    const Json end = json.value("eos_token", Json());
    if (variables.contains("eos_token") && !end.is_null() &&
        (end.is_object() ? end.value("content", Json()) : end) != Json(variables.at("eos_token")))
      json["eos_token"] = variables.at("eos_token");
  });
}

}  // namespace flowtrain::hugging_face
