#include "nodes/batching/listed_vocabulary.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <unordered_map>

#include "nodes/corpus/utf8.h"

namespace flowtrain {
namespace {

using Kind = VocabularyOptions::Kind;

constexpr int format_version = 1;
constexpr std::string_view unknown_name = "<unk>";
constexpr std::string_view end_name = "</s>";

const char* name_of(Kind kind) { return kind == Kind::word ? "word" : "char"; }
bool is_special(std::string_view token) { return token == unknown_name || token == end_name; }

template <class Visit>
void for_each_token(Kind kind, std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const char* start = text.data();
    if (kind == Kind::character) {
      take_character(text);
    } else if (is_ascii_space(text[0])) {
      text.remove_prefix(1);
      continue;
    } else {
      text.remove_prefix(std::ranges::find_if(text, is_ascii_space) - text.begin());
    }
    visit(std::string_view(start, text.data()));
  }
}

class ListedVocabulary final : public Vocabulary {
 public:
  /// The unknown and end tokens go first, unless the list has them.
  ListedVocabulary(Kind kind, std::vector<std::string> tokens) : kind_(kind), tokens_(std::move(tokens)) {
    for (const std::string_view name : {end_name, unknown_name}) {
      if (std::ranges::find(tokens_, name) == tokens_.end()) tokens_.emplace(tokens_.begin(), name);
    }
    for (const std::string& token : tokens_) {
      if (!ids_.emplace(token, static_cast<int32_t>(ids_.size())).second) {
        throw std::runtime_error(fmt::format("lists \"{}\" twice.\n  Remove one of them.", token));
      }
    }
    unknown_ = ids_.at(unknown_name);
    end_ = std::exchange(ids_.at(end_name), unknown_);
    if (kind_ == Kind::character) index_characters();
  }

  int32_t size() const override { return static_cast<int32_t>(tokens_.size()); }
  int32_t end_token() const override { return end_; }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    if (kind_ == Kind::character) {
      while (!text.empty()) {
        const char32_t code = take_character(text);
        ids.push_back(code < by_code_.size() ? by_code_[code] : unknown_);
      }
      return;
    }
    for_each_token(kind_, text, [&](std::string_view word) {
      const auto found = ids_.find(word);
      ids.push_back(found == ids_.end() ? unknown_ : found->second);
    });
  }

  std::string file_name() const override { return "vocab.json"; }
  std::string file_content() const override {
    return nlohmann::json{{"format", format_version}, {"kind", name_of(kind_)}, {"tokens", tokens_}}.dump(1) + "\n";
  }

 private:
  void index_characters() {
    for (const std::string& token : tokens_) {
      if (is_special(token)) continue;
      std::string_view rest = token;
      const char32_t code = rest.empty() ? 0 : take_character(rest);
      if (token.empty() || !rest.empty()) {
        throw std::runtime_error(fmt::format(
            "lists \"{}\", which is not one character.\n  For a list of words, set vocab.kind = \"word\".", token));
      }
      if (code >= by_code_.size()) by_code_.resize(code + 1, unknown_);
      by_code_[code] = ids_.at(token);
    }
  }

  Kind kind_;
  std::vector<std::string> tokens_;
  std::unordered_map<std::string_view, int32_t> ids_;
  std::vector<int32_t> by_code_;
  int32_t unknown_ = 0;
  int32_t end_ = 0;
};

class ListedLearner final : public VocabularyLearner {
 public:
  ListedLearner(VocabularyOptions options, MemoryBudget& budget)
      : options_(std::move(options)),
        lease_(budget, "counting the tokens of the training data", "name a list in vocab.file") {}

  void add(const RecordBlock& block) override {
    constexpr size_t entry_bytes = 96;
    size_t added = 0;
    for (size_t record = 0; record < block.size(); ++record) {
      for_each_part(block[record], field_separator, [&](std::string_view field) {
        for_each_token(options_.kind, field, [&](std::string_view token) {
          auto entry = counts_.find(token);
          if (entry == counts_.end()) {
            entry = counts_.emplace(token, 0).first;
            added += entry_bytes + token.size();
          }
          ++entry->second;
        });
      });
    }
    lease_.grow(added);
  }

  std::unique_ptr<Vocabulary> finish() override {
    std::vector<std::pair<int64_t, std::string_view>> ranking;
    for (const auto& [token, count] : counts_) {
      if (count >= options_.min_count && !is_special(token)) ranking.emplace_back(-count, token);
    }
    if (ranking.empty()) {
      throw std::runtime_error(fmt::format(
          "vocab: no token of the training data occurs {} or more times.\n  Lower vocab.min_count, or check the data.",
          options_.min_count));
    }
    std::ranges::sort(ranking);
    std::vector<std::string> tokens{std::string(unknown_name), std::string(end_name)};
    for (const auto& entry : ranking) {
      if (std::ssize(tokens) == options_.size) break;
      tokens.emplace_back(entry.second);
    }
    return std::make_unique<ListedVocabulary>(options_.kind, std::move(tokens));
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  VocabularyOptions options_;
  MemoryLease lease_;
  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> counts_;
};

std::vector<std::string> tokens_of_json(Kind kind, std::string_view content) {
  try {
    const auto json = nlohmann::json::parse(content);
    if (json.at("format") > format_version) {
      throw std::runtime_error("was written by a later version of flowtrain.\n  Use that version.");
    }
    if (json.at("kind") != name_of(kind)) {
      throw std::runtime_error(fmt::format("is of kind {0}.\n  Set vocab.kind = {0}.", json.at("kind").dump()));
    }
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

std::unique_ptr<Vocabulary> parse_listed(Kind kind, std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  if (!is_utf8(content) || content.find('\0') != std::string_view::npos) {
    throw std::runtime_error(
        "is not UTF-8 text.\n  Convert it, or for a SentencePiece model set vocab.kind = "
        "\"sentencepiece\".");
  }
  return std::make_unique<ListedVocabulary>(
      kind, looks_like_json(content) ? tokens_of_json(kind, content) : tokens_of_lines(kind, content));
}

std::unique_ptr<VocabularyLearner> make_listed_learner(const VocabularyOptions& options, MemoryBudget& budget) {
  return std::make_unique<ListedLearner>(options, budget);
}

}  // namespace flowtrain
