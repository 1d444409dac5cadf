#include "nodes/corpus/clean/text/words.h"

#include <unicode/ubrk.h>
#include <unicode/utext.h>

#include <algorithm>
#include <array>

#include <unicode/ures.h>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>

namespace flowtrain {
namespace {

using BreakIterator = std::unique_ptr<UBreakIterator, void (*)(UBreakIterator*)>;

void check_icu(UErrorCode status) {
  if (U_FAILURE(status) != 0) throw std::runtime_error(std::string("ICU cannot cut a text: ") + u_errorName(status));
}

BreakIterator open_iterator(UBreakIteratorType type, const std::string& locale) {
  UErrorCode status = U_ZERO_ERROR;
  BreakIterator iterator(ubrk_open(type, locale.c_str(), nullptr, 0, &status), ubrk_close);
  check_icu(status);
  return iterator;
}

/// Calls `visit` with each part of the text between two of the iterator's boundaries.
template <class Visit>
void for_each_segment(UBreakIterator* iterator, std::string_view text, const Visit& visit) {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UText, UText* (*)(UText*)> source(
      utext_openUTF8(nullptr, text.data(), std::ssize(text), &status), utext_close);
  ubrk_setUText(iterator, source.get(), &status);
  check_icu(status);
  for (int32_t begin = 0, end = ubrk_next(iterator); end != UBRK_DONE; begin = end, end = ubrk_next(iterator))
    visit(text.substr(begin, end - begin));
}

}  // namespace

void cut_unspaced(std::string_view text, bool punctuation, std::vector<std::string_view>& words) {
  thread_local const BreakIterator iterator = open_iterator(UBRK_WORD, "");
  for_each_segment(iterator.get(), text, [&](std::string_view part) {
    if (punctuation || ubrk_getRuleStatus(iterator.get()) >= UBRK_WORD_NONE_LIMIT) words.push_back(part);
  });
}

size_t length_in(Unit unit, std::string_view text) {
  if (unit == Unit::characters) return count_characters(text);
  size_t count = 0;
  for_each_word(text, unit, [&](std::string_view /*word*/) { ++count; });
  return count;
}

namespace {

/// The words whose full stop ends no sentence. ICU's own filter also takes a word that only ends like one of them.
class Abbreviations {
 public:
  explicit Abbreviations(const std::string& language) {
    constexpr auto with_ordinals =
        std::to_array<std::string_view>({"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "no", "sk", "sl", "tr"});
    has_ordinals_ = std::ranges::count(with_ordinals, language) > 0;
    UErrorCode status = U_ZERO_ERROR;
    const std::unique_ptr<UResourceBundle, void (*)(UResourceBundle*)> list(
        ures_open("ICUDATA-brkitr", language.c_str(), &status), ures_close);
    if (status == U_USING_DEFAULT_WARNING) return;
    for (const char* key : {"exceptions", "SentenceBreak"}) ures_getByKey(list.get(), key, list.get(), &status);
    for (int32_t index = 0; U_SUCCESS(status) != 0 && index < ures_getSize(list.get()); ++index) {
      std::array<char, 256> word{};
      int32_t length = word.size();
      ures_getUTF8StringByIndex(list.get(), index, word.data(), &length, 1, &status);
      if (U_SUCCESS(status) != 0) words_.emplace(word.data(), length);
    }
  }

  /// Whether the text ends in one of them, in an initial, or in an ordinal.
  bool end(std::string_view text) const {
    std::string_view word = text.substr(text.find_last_of(" (") + 1);
    if (word == "I." || !word.ends_with('.')) return false;
    if (words_.contains(word)) return true;
    word.remove_suffix(1);
    if (word.size() == 1 && (CharClasses().first(word) & CharClass::letter) != 0) return true;
    return has_ordinals_ && !word.empty() && word.size() <= 2 &&
           word.find_first_not_of("0123456789") == std::string_view::npos;
  }

 private:
  /// These are common ones that CLDR's lists lack.
  std::set<std::string, std::less<>> words_{"Dr.", "Prof.", "St.",  "Gen.", "Gov.", "Sen.", "Rev.",
                                            "Sr.", "Sra.",  "Mme.", "Nr.",  "Fig.", "e.g.", "i.e.",
                                            "vs.", "cf.",   "ca.",  "bzw.", "z.B."};
  bool has_ordinals_ = false;
};

}  // namespace

std::vector<std::string_view> sentences_of(std::string_view text, const std::string& language) {
  thread_local std::map<std::string, BreakIterator> iterators;
  thread_local std::map<std::string, Abbreviations> lists;
  if (!iterators.contains(language)) iterators.emplace(language, open_iterator(UBRK_SENTENCE, language));
  const Abbreviations& abbreviations = lists.try_emplace(language, language).first->second;
  std::vector<std::string_view> sentences;
  for_each_line(text, [&](std::string_view line) {
    bool goes_on = false;
    for_each_segment(iterators.at(language).get(), line, [&](std::string_view sentence) {
      sentence = trimmed(sentence);
      if (sentence.empty()) return;
      if (!goes_on) sentences.push_back(sentence);
      sentences.back() = {sentences.back().begin(), sentence.end()};
      goes_on = abbreviations.end(sentence);
    });
  });
  return sentences;
}

}  // namespace flowtrain
