#include "nodes/vocabulary/listed_vocabulary.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/version.h"
#include "nodes/vocabulary/word_index.h"

namespace flowtrain {
namespace {

using Kind = VocabularyOptions::Kind;

/// Format 2 is for ELMo's special tokens alone, so that earlier versions still read every other list.
constexpr int format_version = 2;

/// In the order in which they begin a vocabulary.
std::vector<std::string_view> special_tokens(bool elmo) {
  if (elmo) return {"<S>", "</S>", "<UNK>"};
  return {"<unk>", "</s>"};
}

const char* name_of(Kind kind) { return kind == Kind::word ? "word" : "char"; }

class ListedVocabulary final : public Vocabulary {
 public:
  ListedVocabulary(Kind kind, std::span<const std::string_view> tokens, bool elmo) : kind_(kind), elmo_(elmo) {
    const std::vector<std::string_view> special = special_tokens(elmo);
    for (const std::string_view name : special) {
      if (std::ranges::find(tokens, name) == tokens.end()) tokens_.add(name);
    }
    for (const std::string_view token : tokens) {
      if (const int32_t next = tokens_.size(); tokens_.add(token) != next) {
        throw std::runtime_error(
            fmt::format("lists \"{}\" twice.\n  Remove one of them from the list that vocab.file names.", token));
      }
    }
    unknown_ = tokens_.find(special[elmo ? 2 : 0]);
    end_ = tokens_.find(special[1]);
    start_ = elmo ? tokens_.find(special[0]) : end_;
    if (kind_ == Kind::character) index_characters();
    added_ =
        AddedTokens({{unknown_, std::string(tokens_[unknown_]), true}, {end_, std::string(tokens_[end_]), true}}, end_);
  }

  int32_t size() const override { return tokens_.size(); }
  int32_t end_token() const override { return end_; }
  int32_t sentence_start() const override { return start_; }
  const AddedTokens& added_tokens() const override { return added_; }
  bool separates_texts() const override { return kind_ == Kind::word; }
  int32_t unknown_token() const override { return unknown_; }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    if (kind_ == Kind::character) {
      while (!text.empty()) {
        const char32_t code = take_character(text);
        ids.push_back(code < by_code_.size() ? by_code_[code] : unknown_);
      }
      return;
    }
    for_each_word(text, [&](std::string_view word) {
      const int32_t id = tokens_.find(word);
      ids.push_back(id == WordIndex::none || id == end_ || id == start_ ? unknown_ : id);
    });
  }

  void encode_special(std::string_view text, Specials how, std::vector<int32_t>& ids) const override {
    added_.split(text, how == Specials::all_but_end ? Specials::text : how, ids,
                 [&](std::string_view part, bool /*first*/) { encode(part, ids); });
  }

  Loss loss_of(std::string_view text, std::span<const int32_t> /*ids*/, uint64_t unknown) const override {
    if (kind_ == Kind::character) return {unknown};
    for (const std::string_view name : {"<unk>", "<UNK>"}) {
      for (size_t at = 0; unknown > 0 && (at = text.find(name, at)) != std::string_view::npos; at += name.size())
        --unknown;
    }
    return {unknown};
  }

  std::string decode(std::span<const int32_t> ids) const override {
    std::string text;
    for (const int32_t id : ids) {
      if (id == end_) continue;
      if (kind_ == Kind::word && !text.empty()) text += ' ';
      text += tokens_[id];
    }
    return text;
  }

  std::string text_of_token(int32_t id) const override {
    return (kind_ == Kind::word ? " " : "") + std::string(tokens_[id]);
  }

  std::string file_extension() const override { return ".json"; }
  std::string file_content() const override {
    std::vector<std::string_view> tokens(size());
    for (int32_t id = 0; id < size(); ++id) tokens[id] = tokens_[id];
    nlohmann::json json{{"format", elmo_ ? format_version : 1}, {"kind", name_of(kind_)}, {"tokens", tokens}};
    if (elmo_) json["specials"] = "elmo";
    return json.dump(1) + "\n";
  }

 private:
  void index_characters() {
    for (int32_t id = 0; id < size(); ++id) {
      const std::string_view token = tokens_[id];
      if (is_special_token(token)) continue;
      std::string_view rest = token;
      const char32_t code = rest.empty() ? 0 : take_character(rest);
      if (token.empty() || !rest.empty()) {
        throw std::runtime_error(fmt::format(
            "lists \"{}\", which is not one character.\n  For a list of words, set vocab.kind = \"word\".", token));
      }
      if (code >= by_code_.size()) by_code_.resize(code + 1, unknown_);
      by_code_[code] = id;
    }
  }

  Kind kind_;
  bool elmo_;
  WordIndex tokens_;
  AddedTokens added_;
  std::vector<int32_t> by_code_;
  int32_t unknown_ = 0;
  int32_t end_ = 0;
  int32_t start_ = 0;
};

std::vector<std::string> tokens_of_json(Kind kind, std::string_view content, bool& elmo) {
  try {
    limits::check_json_depth(content);
    const auto json = nlohmann::json::parse(content);
    if (json.at("format") > format_version) {
      throw LaterFormat(json["format"].dump(), format_version);
    }
    if (json.at("kind") != name_of(kind)) {
      throw std::runtime_error(fmt::format("is of kind {0}.\n  Set vocab.kind = {0}.", json.at("kind").dump()));
    }
    elmo = elmo || json.value("specials", "") == "elmo";
    return json.at("tokens");
  } catch (const nlohmann::json::exception&) {
    throw std::runtime_error(
        "is JSON, but not a whole flowtrain vocabulary.\n  Name a checkpoint's vocab.json, or a "
        "file with one token on each line.");
  }
}

std::vector<std::string> tokens_of_lines(Kind kind, std::string_view content) {
  std::vector<std::string> tokens;
  for_each_part(content, '\n', [&](std::string_view line) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (kind == Kind::word) {
      // Word lists often have a count after the word.
      line = {std::ranges::find_if_not(line, is_ascii_space), line.end()};
      line = {line.begin(), std::ranges::find_if(line, is_ascii_space)};
    }
    if (!line.empty()) tokens.emplace_back(line);
  });
  if (tokens.empty()) throw std::runtime_error("lists no tokens.\n  Put one on each line.");
  return tokens;
}

/// A list may well begin with the token "{", but not then go on to `"key":`.
bool looks_like_json(std::string_view content) {
  const size_t key = content.find_first_not_of(" \t\r\n", 1);
  return content.starts_with('{') && key != std::string_view::npos && content[key] == '"' &&
         content.substr(key, content.find('\n', key) - key).find("\":") != std::string_view::npos;
}

}  // namespace

bool is_special_token(std::string_view token, bool elmo) { return std::ranges::count(special_tokens(elmo), token) > 0; }

std::unique_ptr<Vocabulary> make_listed(Kind kind, std::span<const std::string_view> tokens, bool elmo) {
  return std::make_unique<ListedVocabulary>(kind, tokens, elmo);
}

std::unique_ptr<Vocabulary> parse_listed(Kind kind, std::string_view content, bool elmo,
                                         const std::vector<std::string>& symbols) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  if (!is_utf8(content) || content.find('\0') != std::string_view::npos) {
    throw std::runtime_error(
        "is not UTF-8 text.\n  Convert it, or for a SentencePiece model set vocab.kind = "
        "\"sentencepiece\".");
  }
  auto tokens = looks_like_json(content) ? tokens_of_json(kind, content, elmo) : tokens_of_lines(kind, content);
  for (const std::string& symbol : symbols) {
    if (std::ranges::count(tokens, symbol) == 0) tokens.push_back(symbol);
  }
  return make_listed(kind, std::vector<std::string_view>(tokens.begin(), tokens.end()), elmo);
}

}  // namespace flowtrain
