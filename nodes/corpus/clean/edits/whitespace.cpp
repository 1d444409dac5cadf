// The cleaner `whitespace` trims a text, and makes each run of white space one space.

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

/// Whether the text surely has only single spaces, and none at its ends.
bool is_tidy(std::string_view text) {
  if (text.empty() || text[0] <= ' ' || text.back() == ' ') return text.empty();
  uint8_t suspect = 0;
#pragma omp simd reduction(| : suspect)
  for (size_t place = 1; place < text.size(); ++place) {
    // Every other white space begins with a control character, or with one of four bytes.
    const auto byte = static_cast<uint8_t>(text[place]);
    const bool odd = byte < ' ' || byte == 0xc2 || (byte >= 0xe1 && byte <= 0xe3);
    suspect |= static_cast<uint8_t>(odd || (byte == ' ' && text[place - 1] == ' '));
  }
  return suspect == 0 && is_ascii(text[0]);
}

std::string collapsed(std::string_view text, bool keeps_newlines) {
  std::string out;
  const char* done = text.data();
  for_each_spaced_word(text, [&](std::string_view word, uint16_t /*classes*/) {
    const size_t newlines = keeps_newlines ? std::count(done, word.data(), '\n') : 0;
    if (!out.empty()) out += newlines == 0 ? " " : newlines == 1 ? "\n" : "\n\n";
    out += word;
    done = word.data() + word.size();
  });
  return out;
}

}  // namespace

CleanerKind whitespace_cleaner() {
  const auto make = [](CleanerTable& table) {
    const bool collapses = table.flag("collapse", true);
    const bool keeps_newlines = !collapses || table.flag("keep_newlines", true);
    return edit_texts(table, [=](std::string& text) -> Broken {
      if (!is_tidy(text)) text = collapses ? collapsed(text, keeps_newlines) : std::string(trimmed(text));
      return nullptr;
    });
  };
  return {.name = "whitespace",
          .keys = {"collapse", "keep_newlines", "side"},
          .way_out = "Clean the pairs before they are aligned.",
          .make = make};
}

}  // namespace flowtrain
