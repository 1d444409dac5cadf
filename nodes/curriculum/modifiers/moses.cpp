#include "nodes/curriculum/modifiers/moses.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <array>
#include <map>

#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/words.h"

namespace flowtrain::modifiers {
namespace {

constexpr std::array<Span, 11> cjk_blocks{{{0x1100, 0x1200},
                                           {0x2e80, 0xa4d0},
                                           {0xa840, 0xa880},
                                           {0xac00, 0xd7b0},
                                           {0xf900, 0xfb00},
                                           {0xfe30, 0xfe50},
                                           {0xff65, 0xffdd},
                                           {0x17000, 0x18b00},
                                           {0x1b000, 0x1b130},
                                           {0x1b170, 0x1b300},
                                           {0x20000, 0x30000}}};

/// The escapes of Moses' tokenizer. The ampersand's is last, so that what it leaves is not read again.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> moses_escapes{{{"&bar;", "|"},
                                                                                       {"&#124;", "|"},
                                                                                       {"&lt;", "<"},
                                                                                       {"&gt;", ">"},
                                                                                       {"&bra;", "["},
                                                                                       {"&ket;", "]"},
                                                                                       {"&quot;", "\""},
                                                                                       {"&apos;", "'"},
                                                                                       {"&#91;", "["},
                                                                                       {"&#93;", "]"},
                                                                                       {"&amp;", "&"}}};

bool is_cjk(char32_t code) {
  return std::ranges::any_of(cjk_blocks, [&](Span block) { return code >= block.begin && code < block.end; });
}

/// Moses' list of letters has neither Han nor Hangul's syllables.
bool is_moses_letter(char32_t code) {
  return u_isUAlphabetic(static_cast<UChar32>(code)) != 0 &&
         (code < 0x3400 || !is_cjk(code) || (code >= 0xa000 && code < 0xac00));
}

char32_t first_of(std::string_view text) { return text.empty() ? 0 : take_character(text); }
char32_t last_of(std::string_view text) { return text.empty() ? 0 : take_last_character(text); }

bool is_made_of(std::string_view text, std::u32string_view codes, bool or_currency = false) {
  while (!text.empty()) {
    const char32_t code = take_character(text);
    const bool is_currency = or_currency && u_charType(static_cast<UChar32>(code)) == U_CURRENCY_SYMBOL;
    if (!is_currency && codes.find(code) == std::u32string_view::npos) return false;
  }
  return true;
}

std::string without_escapes(std::string_view word) {
  std::string text(word);
  if (word.find('&') == std::string_view::npos) return text;
  for (const auto& [escape, plain] : moses_escapes) {
    for (size_t at = 0; (at = text.find(escape, at)) != std::string::npos; ++at) text.replace(at, escape.size(), plain);
  }
  return text;
}

/// Decides where spaces go, for one text's tokens in their order.
class Spacer {
 public:
  /// Which sides of a token take a space. One goes between two tokens only if both take it.
  struct Sides {
    bool left = true;
    bool right = true;
    bool forces_left = false;
  };

  Spacer(const std::vector<std::string>& tokens, std::string_view language) : tokens_(tokens), language_(language) {}

  Sides sides_of(size_t index) {
    const std::string& token = tokens_[index];
    const std::string_view before = index > 0 ? tokens_[index - 1] : std::string_view();
    if (is_cjk(first_of(token)) && language_ != "ko") return {.left = !is_cjk(last_of(before))};
    if (is_made_of(token, U"([{¿¡", true)) return {.right = false};
    if (is_made_of(token, U",.?!:;\\%}])"))
      return {.left = false, .forces_left = language_ == "fr" && token.size() == 1 && is_made_of(token, U"?!:;\\%")};
    if (language_ == "en" && index > 0 && token[0] == '\'' &&
        is_moses_letter(first_of(std::string_view(token).substr(1))))
      return {.left = false};
    if (language_ == "cs" && index > 1 && is_decimal_part(token)) return {.left = false};
    if (elides(index)) return {.right = false};
    return is_made_of(token, U"'\"„“`") ? sides_of_quote(token, before) : Sides();
  }

 private:
  /// sacremoses looks for the whole number and its comma at the text's end, and not before the token.
  bool is_decimal_part(const std::string& token) const {
    return is_made_of(token, U"0123456789") && is_made_of(tokens_[tokens_.size() - 2], U"0123456789") &&
           (tokens_.back() == "." || tokens_.back() == ",");
  }

  bool elides(size_t index) const {
    const std::string_view token = tokens_[index];
    return (language_ == "fr" || language_ == "it" || language_ == "ga") && index + 1 < tokens_.size() &&
           token.ends_with('\'') && is_moses_letter(last_of(token.substr(0, token.size() - 1))) &&
           is_moses_letter(first_of(tokens_[index + 1]));
  }

  Sides sides_of_quote(const std::string& token, std::string_view before) {
    bool& is_open = open_quotes_[is_made_of(token, U"„“") ? "\"" : token];
    if (language_ == "cs" && (token == "„" || token == "“")) is_open = token == "“";
    if (!is_open && language_ == "en" && token == "'" && before.ends_with('s')) return {.left = false};
    is_open = !is_open;
    return {.left = is_open, .right = !is_open};
  }

  const std::vector<std::string>& tokens_;
  std::string_view language_;
  std::map<std::string, bool> open_quotes_;
};

/// A word of the text, and what it becomes.
struct MosesWord {
  Span given;
  size_t token = 0;
  Span within;  ///< Its place in that token, which has several words only where they were split at a hyphen.
};

std::vector<MosesWord> gather_tokens(std::string_view text, std::vector<std::string>& tokens) {
  std::vector<std::string_view> texts;
  split_words(text, texts);
  std::vector<MosesWord> words;
  bool after_hyphen = false;
  for (const std::string_view word : texts) {
    const bool is_hyphen = word == "@-@" && !after_hyphen;
    if (tokens.empty() || !(is_hyphen || after_hyphen)) tokens.emplace_back();
    after_hyphen = is_hyphen;
    const auto begin = static_cast<uint32_t>(word.data() - text.data());
    const auto offset = static_cast<uint32_t>(tokens.back().size());
    tokens.back() += is_hyphen ? "-" : without_escapes(word);
    words.push_back({{begin, begin + static_cast<uint32_t>(word.size())},
                     tokens.size() - 1,
                     {offset, static_cast<uint32_t>(tokens.back().size())}});
  }
  return words;
}

}  // namespace

std::string detokenize_as_moses(std::string_view text, std::string_view language, std::vector<Span>& places) {
  std::vector<std::string> tokens;
  const std::vector<MosesWord> words = gather_tokens(text, tokens);
  Spacer spacer(tokens, language);
  std::string joined;
  std::vector<uint32_t> starts;
  bool takes_space = false;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const Spacer::Sides sides = spacer.sides_of(index);
    if ((takes_space && sides.left) || (sides.forces_left && index > 0)) joined += ' ';
    starts.push_back(static_cast<uint32_t>(joined.size()));
    joined += tokens[index];
    takes_space = sides.right;
  }
  const auto moved = [&](uint32_t place) {
    const auto word = std::ranges::lower_bound(words, place, {}, [](const MosesWord& each) { return each.given.end; });
    if (word == words.end()) return static_cast<uint32_t>(joined.size());
    const uint32_t inside = word->within.begin + (place - std::min(place, word->given.begin));
    return starts[word->token] + std::min(inside, word->within.end);
  };
  for (Span& place : places) place = {moved(place.begin), moved(place.end)};
  return joined;
}

}  // namespace flowtrain::modifiers
