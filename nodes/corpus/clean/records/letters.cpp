// The cleaner `letters` drops a record with a text that is mostly digits, punctuation or letters of another alphabet.

#include <fmt/format.h>
#include <unicode/ures.h>
#include <unicode/uset.h>

#include <bitset>

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

/// The characters that count as letters.
class Alphabet {
 public:
  /// Has the letters and the combining marks of every script.
  Alphabet() = default;

  /// Has the characters that CLDR lists for a language, in both cases.
  Alphabet(const CleanerTable& table, const std::string& language) {
    UErrorCode status = U_ZERO_ERROR;
    const std::unique_ptr<UResourceBundle, void (*)(UResourceBundle*)> locale(
        ures_open(nullptr, language.c_str(), &status), ures_close);
    if (status == U_USING_DEFAULT_WARNING) status = U_MISSING_RESOURCE_ERROR;
    int32_t length = 0;
    const UChar* pattern = ures_getStringByKey(locale.get(), "ExemplarCharacters", &length, &status);
    if (U_SUCCESS(status) != 0)
      set_ = {uset_openPatternOptions(pattern, length, USET_IGNORE_SPACE | USET_CASE_INSENSITIVE, &status), uset_close};
    if (U_FAILURE(status) != 0 || uset_isEmpty(set_.get()) != 0)
      table.fail("language",
                 fmt::format("no alphabet is known for {}.\n  Give an ISO 639 code such as \"de\", or \"any\".",
                             toml_string(language)));
    uset_freeze(set_.get());
    for (UChar32 code = 0; code < std::ssize(ascii_); ++code) ascii_[code] = uset_contains(set_.get(), code) != 0;
  }

  bool has(char32_t code, uint16_t classes) const {
    if (!set_) return (classes & (CharClass::letter | CharClass::mark)) != 0;
    return code < ascii_.size() ? ascii_[code] : uset_contains(set_.get(), static_cast<UChar32>(code)) != 0;
  }

 private:
  std::shared_ptr<USet> set_;
  std::array<bool, 128> ascii_{};
};

std::array<Alphabet, 2> read_alphabets(CleanerTable& table) {
  if (!table.has("language")) return {};
  const std::vector<std::string> languages = table.texts("language");
  if (languages.size() > 2) table.fail("language", "it takes one language, or one for each side.");
  const auto alphabet = [&](const std::string& language) {
    return language == "any" ? Alphabet() : Alphabet(table, language);
  };
  return {alphabet(languages.front()), alphabet(languages.back())};
}

}  // namespace

CleanerKind letters_cleaner() {
  const auto make = [](CleanerTable& table) {
    const std::vector<double> least = table.reals("min", 0.5, 0, 1);
    const std::vector<double> least_words = table.reals("min_words", 0.4, 0, 1);
    const Unit unit = read_unit(table, false);
    return drop_by_text(table, [=, alphabets = read_alphabets(table)](std::string_view text, size_t side) -> Broken {
      const CharClasses classes;
      size_t words = 0;
      size_t lettered_words = 0;
      for_each_word(text, unit, [&](std::string_view word) {
        const char32_t code = take_character(word);
        ++words;
        lettered_words += alphabets[side].has(code, classes(code)) ? 1 : 0;
      });
      if (share_of(lettered_words, words) < least_words[side]) return "min_words";
      size_t characters = 0;
      size_t letters = 0;
      while (!text.empty()) {
        const char32_t code = take_character(text);
        const uint16_t kind = classes(code);
        const bool is_letter = alphabets[side].has(code, kind);
        letters += is_letter ? 1 : 0;
        characters += is_letter || (kind & (CharClass::space | CharClass::mark)) == 0 ? 1 : 0;
      }
      return share_of(letters, characters) < least[side] ? "min" : nullptr;
    });
  };
  return {.name = "letters",
          .keys = {"min", "min_words", "language", "unit", "side"},
          .way_out = "Lower its `min` and `min_words`, or check its `language`.",
          .make = make};
}

}  // namespace flowtrain
