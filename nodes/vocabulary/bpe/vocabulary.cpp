#include "nodes/vocabulary/bpe/vocabulary.h"

#include <fmt/core.h>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/version.h"
#include "nodes/vocabulary/bpe/encoder.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/tokenizer_files.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;

constexpr int format_version = 1;

class BpeVocabulary final : public Vocabulary {
 public:
  BpeVocabulary(bpe::Tokenizer model, int32_t end, std::string file)
      : model_(std::move(model)), end_(end), encoder_(model_, end), file_(std::move(file)) {
    std::vector<AddedToken> all = model_.added;
    all.insert(all.end(), model_.late.begin(), model_.late.end());
    added_ = AddedTokens(std::move(all), end);
  }

  int32_t size() const override { return static_cast<int32_t>(model_.tokens.size()); }
  int32_t end_token() const override { return end_; }
  int32_t unknown_token() const override { return model_.unknown; }
  const AddedTokens& added_tokens() const override { return added_; }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    encoder_.encode(text, Specials::text, ids);
  }
  void encode_special(std::string_view text, Specials how, std::vector<int32_t>& ids) const override {
    encoder_.encode(text, how, ids);
  }

  std::string decode(std::span<const int32_t> ids) const override {
    std::string bytes;
    for (const int32_t id : ids) {
      if (id != end_) bytes += model_.tokens.at(id);
    }
    if (model_.decoder_strips_space && bytes.starts_with(' ')) bytes.erase(0, 1);
    return repair_utf8(std::move(bytes));
  }

  std::string text_of_token(int32_t id) const override { return model_.tokens.at(id); }

  std::string file_extension() const override { return ".bpe"; }
  std::string file_content() const override { return file_; }

 private:
  bpe::Tokenizer model_;
  int32_t end_;
  bpe::BpeEncoder encoder_;
  AddedTokens added_;
  std::string file_;
};

/// What an export hands on of the tokenizer's settings, and the name of its end token.
Json settings_beside(const Path& tokenizer) {
  const Json all = json_beside(tokenizer, "tokenizer_config.json");
  Json kept = Json::object();
  for (const char* key : {"bos_token", "eos_token", "pad_token", "chat_template"}) {
    const Json value = all.value(key, Json());
    if (!value.is_null()) kept[key] = value.is_object() ? value.value("content", Json()) : value;
  }
  const Path chat_template = tokenizer.parent_path() / "chat_template.jinja";
  if (std::filesystem::exists(chat_template))
    kept["chat_template"] = repair_utf8(read_file(chat_template, limits::settings_bytes));
  return kept;
}

/// Text needs every token of one byte.
bool can_end(const bpe::Tokenizer& model, const Json& id) {
  return id.is_number_integer() && id >= 0 && id < model.tokens.size() && model.tokens[id.get<size_t>()].size() > 1;
}

/// Past the last if there is none.
int64_t id_named(const bpe::Tokenizer& model, const std::string& text) {
  return std::ranges::find(model.tokens, text) - model.tokens.begin();
}

/// Null if the files name none.
Json usual_end(const bpe::Tokenizer& model, const Json& config, const Json& settings) {
  Json listed = config.value("eos_token_id", Json::array());
  if (!listed.is_array()) listed = Json::array({listed});
  const Json name = settings.value("eos_token", Json());
  const Json named = name.is_string() ? Json(id_named(model, name)) : Json();
  // Of the several that a chat model lists, the tokenizer names the one that ends a turn.
  const bool named_is_listed = std::find(listed.begin(), listed.end(), named) != listed.end();
  listed.insert(named_is_listed ? listed.begin() : listed.end(), named);
  for (const char* text : {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"})
    listed.push_back(id_named(model, text));
  for (const Json& id : listed) {
    if (can_end(model, id)) return id;
  }
  return nullptr;
}

/// The content of a vocab.bpe. `model` gains an end token if it has none.
Json to_stored(Json tokenizer, bpe::Tokenizer& model, const VocabularyOptions& options) {
  const Json settings = settings_beside(options.file);
  Json end = usual_end(model, json_beside(options.file, "config.json"), settings);
  if (end.is_null() && options.end_token.empty()) {
    const auto id = static_cast<int32_t>(model.tokens.size());
    tokenizer["added_tokens"].push_back(bpe::added_token_json(id, "<|endoftext|>"));
    model = bpe::read_model(tokenizer);
    end = id;
  }
  return {{"format", format_version},
          {"end_token", end},
          {"size", std::max<int64_t>(std::ssize(model.tokens), options.size)},
          {"settings", settings},
          {"tokenizer", std::move(tokenizer)}};
}

/// Makes an added token of each symbol that is none yet. A new one takes the next id, which may be that of a spare row.
void add_symbols(const std::vector<std::string>& symbols, Json& stored, bpe::Tokenizer& model) {
  Json& tokenizer = stored["tokenizer"];
  auto next = static_cast<int32_t>(model.tokens.size());
  for (const std::string& symbol : symbols) {
    if (std::ranges::count(model.added, symbol, &AddedToken::text) +
            std::ranges::count(model.late, symbol, &AddedToken::text) >
        0)
      continue;
    const Json& known = tokenizer["model"]["vocab"];
    const int32_t id = known.contains(symbol) ? known[symbol].get<int32_t>() : next++;
    tokenizer["added_tokens"].push_back(bpe::added_token_json(id, symbol, false));
  }
  model = bpe::read_model(tokenizer);
  stored["size"] = std::max<int64_t>(stored.at("size").get<int64_t>(), next);
}

std::unique_ptr<Vocabulary> from_json(Json json, const VocabularyOptions& options) {
  const bool stored = json.contains("format") && json.contains("tokenizer");
  if (stored && json["format"] > format_version) {
    throw LaterFormat(json["format"].dump(), format_version);
  }
  bpe::Tokenizer model = bpe::read_model(stored ? json["tokenizer"] : json);
  if (!stored) json = to_stored(std::move(json), model, options);
  if (!options.symbols.empty()) add_symbols(options.symbols, json, model);
  if (!options.end_token.empty()) {
    json["end_token"] = id_named(model, options.end_token);
    if (!can_end(model, json["end_token"])) {
      throw std::runtime_error(
          fmt::format("has no token {} that could end a record.\n  Set {}.end_token to one of its added_tokens.",
                      toml_string(options.end_token), options.key()));
    }
  }
  const Json& size = json.at("size");
  if (!can_end(model, json.at("end_token")) || size < model.tokens.size() || size > bpe::most_tokens) {
    throw std::runtime_error(
        "is damaged: its end token or its size does not fit its tokens.\n  Restore it from a copy.");
  }
  model.tokens.resize(size.get<size_t>());
  return std::make_unique<BpeVocabulary>(std::move(model), json["end_token"], json.dump() + "\n");
}

}  // namespace

std::unique_ptr<Vocabulary> learned_bpe(Json tokenizer, const std::vector<std::string>& symbols) {
  const size_t size = tokenizer.at("model").at("vocab").size();
  return from_json({{"format", format_version},
                    {"end_token", 0},
                    {"size", size},
                    {"settings", Json::object()},
                    {"tokenizer", std::move(tokenizer)}},
                   {.symbols = symbols});
}

std::string tokenizer_json_of(const Vocabulary& vocabulary) {
  return Json::parse(vocabulary.file_content()).at("tokenizer").dump() + "\n";
}

std::unique_ptr<Vocabulary> parse_bpe(std::string_view content, const VocabularyOptions& options) {
  try {
    limits::check_json_depth(content);
    return from_json(Json::parse(content), options);
  } catch (const Json::parse_error& error) {
    throw std::runtime_error(
        error.byte > content.size()
            ? "is cut short.\n  Copy or download it again."
            : fmt::format("is not JSON from byte {} on.\n  Name a tokenizer.json, or download it again.", error.byte));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw std::runtime_error(
        fmt::format("is not a whole tokenizer: {}.\n  Name a tokenizer.json that the tokenizers library saved.",
                    cause.substr(cause.find(' ') + 1)));
  }
}

}  // namespace flowtrain
