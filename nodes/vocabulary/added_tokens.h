#pragma once

// Added tokens are found by their spelling, before a text is cut into words. Special tokens are among them.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/vocabulary/sentencepiece/trie.h"

namespace flowtrain {

/// What the spelling of a special token stands for. Other added tokens are always tokens.
enum class Specials : std::uint8_t {
  text,
  tokens,
  /// As `tokens`, and `spelling_guard` is then taken out of the text. So a guard inside a spelling keeps that as text.
  guarded,
  all_but_end,  ///< As `tokens`, but the end token's spelling is text.
};

/// A code point that Unicode leaves for a program's own use.
inline constexpr std::string_view spelling_guard = "\ufdd0";

struct AddedToken {
  int32_t id = 0;
  std::string text;
  bool special = false;
  bool strips_left = false;  ///< It takes in the white space before it.
  bool strips_right = false;
};

/// A set of added tokens. Thread-safe.
class AddedTokens {
 public:
  AddedTokens() : AddedTokens({}, -1) {}
  /// The token `end` counts as special. Of two with one spelling, the first stays.
  AddedTokens(std::vector<AddedToken> tokens, int32_t end);

  const std::vector<AddedToken>& all() const { return tokens_; }
  /// The token with this spelling or this id, or null.
  const AddedToken* named(std::string_view text) const;
  const AddedToken* with_id(int32_t id) const;

  struct Match {
    size_t begin = 0;
    size_t end = 0;
    const AddedToken* token = nullptr;
  };
  /// The first token in the text, and the longest of those there. With none, it is an empty match at the text's end.
  Match find(std::string_view text, Specials how) const;

  /// Appends each token's id, and calls `encode(part, begins_text)` for each stretch of text between them.
  template <class Encode>
  void split(std::string_view text, Specials how, std::vector<int32_t>& ids, const Encode& encode) const {
    for (bool first = true; !text.empty(); first = false) {
      const Match match = find(text, how);
      const std::string_view part = text.substr(0, match.begin);
      if (how == Specials::guarded) {
        encode(std::string_view(without_guards(part)), first);
      } else if (!part.empty()) {
        encode(part, first);
      }
      if (match.token != nullptr) ids.push_back(match.token->id);
      text.remove_prefix(match.end);
    }
  }

  /// Returns `text` with a guard inside the spelling of each special token.
  std::string with_guards(std::string_view text) const;
  static std::string without_guards(std::string_view text);

 private:
  std::vector<AddedToken> tokens_;
  int32_t end_;
  pieces::Trie trie_;               ///< Gives places in `tokens_`.
  std::array<bool, 256> begins_{};  ///< Which bytes begin a token.
  std::string first_bytes_;
  bool only_specials_ = true;
};

}  // namespace flowtrain
