#include "nodes/vocabulary/bpe/tokenizer_json.h"

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <unordered_map>

#include "nodes/common/json.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/bpe/pipeline_json.h"
#include "nodes/vocabulary/sentencepiece/model.h"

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

/// The byte that a token such as "<0x0A>" stands for, or -1.
int byte_named(std::string_view token) {
  int byte = -1;
  if (token.size() == 6 && token.starts_with("<0x")) std::from_chars(token.data() + 3, token.data() + 5, byte, 16);
  return byte >= 0 && token == fmt::format("<0x{:02X}>", byte) ? byte : -1;
}

[[noreturn]] void damaged(const std::string& cause) {
  throw std::runtime_error(fmt::format("is damaged: {}.\n  Copy or download it again.", cause));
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
    if (const int byte = model.fallback.empty() ? -1 : byte_named(token); byte >= 0) {
      add_token(model, model.fallback[byte] = id, std::string(1, static_cast<char>(byte)));
      continue;
    }
    // In a model of characters every space of a text becomes a mark, so a token with a plain one matches nothing.
    const std::optional<std::string> bytes = !model.of_characters ? bytes_in(token)
                                             : token.find(' ') == std::string::npos
                                                 ? std::optional(pieces::with_plain_spaces(token))
                                                 : std::nullopt;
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
    refuse_set(item, "added_tokens.", {"single_word"});
    const std::string text = item.at("content");
    const int32_t id = id_of(item.at("id"), text);
    if (text.empty()) damaged(fmt::format("the added token {} is empty", id));
    // The library numbers them itself, whatever the file says.
    const auto [entry, is_new] = ids.try_emplace(text, static_cast<int32_t>(ids.size()));
    if (entry->second != id) {
      damaged(fmt::format("{} has the id {}, but by its place {}", toml_string(text), id, entry->second));
    }
    const std::string bytes = model.of_characters ? pieces::with_plain_spaces(text) : text;
    if (is_new) add_token(model, id, bytes);
    if (model.tokens[id] != bytes)
      refuse("an added token that model.vocab reads as other bytes, added_tokens.content", text);
    (item.value("normalized", false) ? model.late : model.added).push_back(read_added_token(id, item));
  }
}

}  // namespace

Tokenizer read_model(const Json& tokenizer) {
  const Json& bpe = tokenizer.at("model");
  if (bpe.value("type", "BPE") != "BPE") refuse("model.type", bpe["type"]);
  refuse_set(bpe, "model.", {"dropout", "continuing_subword_prefix", "end_of_word_suffix"});
  Tokenizer model;
  read_pipeline(tokenizer, model);
  if (model.of_characters && !model.cuts_at_spaces) refuse_set(bpe, "model.", {"ignore_merges"});
  model.whole_words = bpe.value("ignore_merges", false);
  if (model.of_characters && bpe.value("byte_fallback", false)) model.fallback.assign(256, -1);
  Ids ids = read_tokens(bpe.at("vocab"), model);
  if (const Json unknown = bpe.value("unk_token", Json()); model.of_characters && unknown.is_string()) {
    if (!ids.contains(unknown)) damaged(fmt::format("model.vocab lacks the unk_token {}", unknown.dump()));
    model.unknown = ids[unknown];
    model.fuses_unknown = bpe.value("fuse_unk", false);
  }
  // In a model of bytes, these two have an effect only where a byte has no token.
  for (int byte = 0; byte < 256 && !model.of_characters; ++byte) {
    if (!ids.contains(printable(std::string(1, static_cast<char>(byte)))))
      refuse_set(bpe, "model.", {"unk_token", "byte_fallback"});
  }
  read_merges(bpe.at("merges"), ids, model);
  read_added(tokenizer.value("added_tokens", Json::array()), std::move(ids), model);
  return model;
}

AddedToken read_added_token(int32_t id, const Json& item) {
  return {id, item.at("content"), item.value("special", false), item.value("lstrip", false),
          item.value("rstrip", false)};
}

Json added_token_json(int32_t id, std::string_view text, bool special) {
  return {{"id", id},        {"content", text}, {"special", special},  {"normalized", false},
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
