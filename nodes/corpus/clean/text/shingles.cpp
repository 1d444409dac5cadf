#include "nodes/corpus/clean/text/shingles.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>

#include <array>
#include <utility>

#include "nodes/corpus/chat.h"
#include "nodes/corpus/clean/text/characters.h"

namespace flowtrain {
namespace {

constexpr uint64_t shingle_base = 0x9e3779b97f4a7c15;

bool is_accent(char32_t code) { return code >= 0x300 && code < 0x370; }

/// For each code point of the alphabets that have case, its lower case without accents.
const std::vector<char32_t>& plain_letters() {
  static const std::vector<char32_t> table = [] {
    std::vector<char32_t> all(0x2000);
    UErrorCode status = U_ZERO_ERROR;
    const UNormalizer2* decomposer = unorm2_getNFDInstance(&status);
    for (UChar32 code = 0; code < std::ssize(all); ++code) {
      std::array<UChar, 8> parts{};
      const int32_t count = unorm2_getDecomposition(decomposer, code, parts.data(), parts.size(), &status);
      all[code] = u_foldCase(count > 1 && is_accent(parts[1]) ? parts[0] : code, U_FOLD_CASE_DEFAULT);
    }
    return all;
  }();
  return table;
}

void hash_plain_words(std::string_view text, std::vector<uint64_t>& hashes) {
  const CharClasses classes;
  const std::vector<char32_t>& plain = plain_letters();
  uint64_t word = 0;
  bool in_number = false;
  const auto end_word = [&] {
    if (word != 0) hashes.push_back(scramble(std::exchange(word, 0)));
  };
  while (!text.empty()) {
    const char32_t code = take_character(text);
    const uint16_t kind = classes(code);
    const bool digit = (kind & CharClass::digit) != 0;
    if (in_number && (digit || ((code == '.' || code == ',') && (classes.first(text) & CharClass::digit) != 0)))
      continue;
    in_number = digit;
    if ((kind & (CharClass::letter | CharClass::mark | CharClass::digit)) == 0) {
      end_word();
    } else if ((kind & CharClass::unspaced) != 0) {
      end_word();
      hashes.push_back(scramble(code));
    } else if (!is_accent(code)) {
      const char32_t folded = code < plain.size() ? plain[code] : code;
      word = (word + (digit ? '0' : folded)) * shingle_base;
    }
  }
  end_word();
}

}  // namespace

void hash_words(std::string_view text, std::vector<uint64_t>& hashes) {
  if (!is_chat(text)) return hash_plain_words(text, hashes);
  for (const ChatTurn& turn : turns_of(text)) hash_plain_words(turn.content, hashes);
}

void join_into_shingles(std::vector<uint64_t>& hashes, size_t length) {
  if (hashes.size() < length) return hashes.clear();
  uint64_t oldest = 1;  // The weight of the word that is about to leave the run.
  uint64_t run = 0;
  for (size_t word = 0; word + 1 < length; ++word) {
    run = run * shingle_base + hashes[word];
    oldest *= shingle_base;
  }
  for (size_t first = 0; first + length <= hashes.size(); ++first) {
    run = run * shingle_base + hashes[first + length - 1];
    run -= oldest * std::exchange(hashes[first], scramble(run));
  }
  hashes.resize(hashes.size() + 1 - length);
}

}  // namespace flowtrain
