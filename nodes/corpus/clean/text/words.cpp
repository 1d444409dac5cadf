#include "nodes/corpus/clean/text/words.h"

#include <unicode/ubrk.h>
#include <unicode/utext.h>

#include <map>
#include <memory>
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

std::vector<std::string_view> sentences_of(std::string_view text, const std::string& language) {
  thread_local std::map<std::string, BreakIterator> iterators;
  if (!iterators.contains(language))
    iterators.emplace(language, open_iterator(UBRK_SENTENCE, language + "@ss=standard"));
  std::vector<std::string_view> sentences;
  for_each_line(text, [&](std::string_view line) {
    for_each_segment(iterators.at(language).get(), line, [&](std::string_view sentence) {
      sentence = trimmed(sentence);
      if (!sentence.empty()) sentences.push_back(sentence);
    });
  });
  return sentences;
}

}  // namespace flowtrain
