#include "nodes/vocabulary/bpe/tokenizer_json.h"

#include <fmt/core.h>

#include <optional>
#include <unordered_map>

#include "nodes/common/json.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain::bpe {
namespace {

using Json = nlohmann::json;
using Ids = std::unordered_map<std::string, int32_t>;

/// A printable character of Latin-1 stands for itself, and the other bytes take the code points from 256 on.
constexpr auto byte_codes = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool prints = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    codes[byte] = prints ? byte : spare++;
  }
  return codes;
}();

/// None if a character stands for no byte.
std::optional<std::string> bytes_in(std::string_view token) {
  static constexpr auto code_bytes = [] {
    std::array<int, 512> bytes{};
    bytes.fill(-1);
    for (int byte = 0; byte < 256; ++byte) bytes[byte_codes[byte]] = byte;
    return bytes;
  }();
  std::string bytes;
  while (!token.empty()) {
    const char32_t code = take_character(token);
    if (code >= code_bytes.size() || code_bytes[code] < 0) return std::nullopt;
    bytes += static_cast<char>(code_bytes[code]);
  }
  return bytes;
}

[[noreturn]] void refuse(const std::string& key, const Json& value) {
  throw std::runtime_error(
      fmt::format("has {} = {}, which flowtrain does not support.\n  It takes byte-level BPE as GPT-2, SmolLM2 and "
                  "Llama 3 have it. "
                  "For a SentencePiece tokenizer, name its .model file and set vocab.kind = \"sentencepiece\".",
                  key, (value.is_object() && value.contains("type") ? value["type"] : value).dump()));
}

[[noreturn]] void damaged(const std::string& cause) {
  throw std::runtime_error(fmt::format("is damaged: {}.\n  Copy or download it again.", cause));
}

/// Each key must be absent, null, false, 0 or empty.
void refuse_set(const Json& table, const std::string& prefix, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const Json value = table.value(key, Json());
    if (!value.is_null() && value != false && value != 0 && value != Json("")) refuse(prefix + key, value);
  }
}

void read_cuts(const Json& tokenizer, Tokenizer& model) {
  const Json whole = tokenizer.value("pre_tokenizer", Json());
  if (whole.is_null()) refuse("pre_tokenizer", whole);
  const Json steps = whole.at("type") == "Sequence" ? whole.at("pretokenizers") : Json::array({whole});
  if (!steps.is_array() || steps.empty() || steps.size() > 8) refuse("pre_tokenizer.pretokenizers", steps);
  for (const Json& step : steps) {
    const Json& type = step.at("type");
    if ((type == "ByteLevel") != (&step == &steps.back())) refuse("pre_tokenizer", step);
    if (type == "ByteLevel") {
      if (steps.size() > 1) refuse_set(step, "pre_tokenizer.", {"add_prefix_space"});
      model.prefix_space = step.at("add_prefix_space");
      if (step.value("use_regex", true)) model.cuts.push_back(Cut::gpt2);
    } else if (type == "Digits") {
      model.cuts.push_back(step.at("individual_digits") ? Cut::each_digit : Cut::runs_of_digits);
    } else if (type == "Split") {
      if (step.at("pattern") != Json{{"Regex", llama3_pattern}}) refuse("pre_tokenizer.pattern", step["pattern"]);
      if (step.at("behavior") != "Isolated") refuse("pre_tokenizer.behavior", step["behavior"]);
      refuse_set(step, "pre_tokenizer.", {"invert"});
      model.cuts.push_back(Cut::llama3);
    } else {
      refuse("pre_tokenizer", step);
    }
  }
}

int32_t id_of(const Json& id, const std::string& token) {
  if (id.is_number_integer() && id >= 0 && id < most_tokens) return id;
  damaged(fmt::format("{} has the id {}", toml_string(token), id.dump()));
}

void add_token(Tokenizer& model, int32_t id, const std::string& bytes) {
  if (id >= std::ssize(model.tokens)) model.tokens.resize(id + 1);
  if (!model.tokens[id].empty()) damaged(fmt::format("two tokens have the id {}", id));
  model.tokens[id] = bytes;
}

Ids read_tokens(const Json& vocabulary, Tokenizer& model) {
  if (!vocabulary.is_object() || vocabulary.empty()) damaged("model.vocab lists no tokens");
  Ids ids(vocabulary.size());
  for (const auto& [token, value] : vocabulary.items()) {
    const int32_t id = ids[token] = id_of(value, token);
    const std::optional<std::string> bytes = bytes_in(token);
    add_token(model, id, bytes.value_or(token));
    if (bytes) model.spelled.push_back(id);
  }
  return ids;
}

void read_merges(const Json& merges, const Ids& ids, Tokenizer& model) {
  if (!merges.is_array()) damaged("model.merges is not a list");
  for (const Json& merge : merges) {
    std::array<std::string, 2> parts;
    if (merge.is_string()) {
      const std::string text = merge;
      if (text.starts_with("#version")) continue;
      if (std::ranges::count(text, ' ') != 1) damaged(fmt::format("the merge {} is not a pair", merge.dump()));
      parts = {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
    } else {
      if (merge.size() != 2) damaged(fmt::format("the merge {} is not a pair", merge.dump()));
      parts = merge;
    }
    const auto find = [&](const std::string& token) {
      const auto found = ids.find(token);
      if (found != ids.end()) return found->second;
      damaged(fmt::format("the merge {} needs {}, which model.vocab lacks", merge.dump(), toml_string(token)));
    };
    model.merges.push_back({find(parts[0]), find(parts[1]), find(parts[0] + parts[1])});
  }
}

void read_added(const Json& added, Ids ids, Tokenizer& model) {
  for (const Json& item : added) {
    refuse_set(item, "added_tokens.", {"single_word", "lstrip", "rstrip"});
    const std::string text = item.at("content");
    const int32_t id = id_of(item.at("id"), text);
    if (text.empty()) damaged(fmt::format("the added token {} is empty", id));
    // The library numbers them itself, whatever the file says.
    const auto [entry, is_new] = ids.try_emplace(text, static_cast<int32_t>(ids.size()));
    if (entry->second != id) {
      damaged(fmt::format("{} has the id {}, but by its place {}", toml_string(text), id, entry->second));
    }
    if (is_new) add_token(model, id, text);
    if (model.tokens[id] != text)
      refuse("an added token that model.vocab reads as other bytes, added_tokens.content", text);
    model.added.push_back({id, item.value("normalized", false)});
  }
}

}  // namespace

Tokenizer read_model(const Json& tokenizer) {
  const Json& bpe = tokenizer.at("model");
  if (bpe.value("type", "BPE") != "BPE") refuse("model.type", bpe["type"]);
  refuse_set(tokenizer, "", {"normalizer"});
  refuse_set(bpe, "model.", {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback"});
  const Json decoder = tokenizer.value("decoder", Json());
  Tokenizer model;
  read_cuts(tokenizer, model);
  if (!decoder.is_null() && decoder.at("type") != "ByteLevel") refuse("decoder", decoder);
  model.whole_words = bpe.value("ignore_merges", false);

  Ids ids = read_tokens(bpe.at("vocab"), model);
  // It has an effect only where a byte has no token.
  for (int byte = 0; byte < 256; ++byte) {
    if (!ids.contains(printable(std::string(1, static_cast<char>(byte))))) refuse_set(bpe, "model.", {"unk_token"});
  }
  read_merges(bpe.at("merges"), ids, model);
  read_added(tokenizer.value("added_tokens", Json::array()), std::move(ids), model);
  return model;
}

Json special_token(int32_t id, std::string_view text) {
  return {{"id", id},        {"content", text}, {"special", true},     {"normalized", false},
          {"lstrip", false}, {"rstrip", false}, {"single_word", false}};
}

std::string printable(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    const char32_t code = byte_codes[static_cast<uint8_t>(byte)];
    if (code >= 0x80) text += static_cast<char>(0xc0 | code >> 6);
    text += static_cast<char>(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
  }
  return text;
}

}  // namespace flowtrain::bpe
