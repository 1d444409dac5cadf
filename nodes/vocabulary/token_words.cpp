#include "nodes/vocabulary/token_words.h"

#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/words.h"

namespace flowtrain {

TokenWords::TokenWords(const Vocabulary& vocabulary) {
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string text = repair_utf8(vocabulary.text_of_token(id));
    std::string_view rest = text;
    shapes_.push_back({static_cast<uint16_t>(modifiers::count_words(text)), !modifiers::take_spaces(rest).empty(),
                       modifiers::without_end_spaces(text).size() < text.size()});
  }
}

void TokenWords::find(std::span<const int32_t> ids, std::vector<Range>& words) const {
  words.clear();
  bool in_word = false;
  for (int32_t place = 0; place < std::ssize(ids); ++place) {
    const Shape shape = shapes_[ids[place]];
    for (int word = 0; word < shape.words; ++word) {
      if (word > 0 || !in_word || shape.space_before)
        words.push_back({.begin = word > 0 ? place : words.empty() ? 0 : words.back().end});
      words.back().end = place + 1;
    }
    in_word = shape.words > 0 && !shape.space_after;
  }
}

}  // namespace flowtrain
