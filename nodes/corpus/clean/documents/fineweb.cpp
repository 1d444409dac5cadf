// The cleaner `fineweb` drops a document that is a list or a menu, by the rules of Penedo et al., "The FineWeb
// Datasets: Decanting the Web for the Finest Text Data at Scale" (2024).

#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/clean/text/repeats.h"
#include "nodes/corpus/clean/text/tokens.h"

namespace flowtrain {
namespace {

class FineWebRules {
 public:
  explicit FineWebRules(CleanerTable& table)
      : min_punctuated_lines_(table.real("min_punctuated_lines", 0.12, 0, 1)),
        max_short_lines_(table.real("max_short_lines", 0.67, 0, 1)),
        short_line_(table.integer("short_line", 30, 0, 1 << 30)),
        max_repeated_(table.real("max_repeated", 0.01, 0, 1)),
        max_newlines_(table.real("max_newlines", 0.3, 0, 1e6)) {}

  Broken operator()(std::string_view text, size_t /*side*/) const {
    const CharClasses classes;
    std::vector<std::string_view> lines;
    size_t all_lines = 0;
    size_t characters = 0;
    size_t punctuated = 0;
    size_t short_lines = 0;
    for_each_part(text, '\n', [&](std::string_view line) {
      const size_t length = count_characters(line);
      ++all_lines;
      characters += length;
      if (trimmed(line).empty()) return;
      lines.push_back(line);
      // A document that was saved with CRLF has the same lines.
      punctuated +=
          (classes.last(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0))) & CharClass::terminal) != 0 ? 1
                                                                                                                  : 0;
      short_lines += length <= short_line_ ? 1 : 0;
    });
    if (lines.empty()) return "empty";
    if (share_of(punctuated, lines.size()) < min_punctuated_lines_) return "min_punctuated_lines";
    if (share_of(short_lines, lines.size()) > max_short_lines_) return "max_short_lines";
    if (share_of(find_repeats(lines).characters, characters) > max_repeated_) return "max_repeated";
    // The first lines nearly always have tokens enough.
    size_t tokens = 0;
    for (const std::string_view line : lines) {
      tokens += tokens_of(line).size();
      if (share_of(all_lines - 1, tokens) <= max_newlines_) return nullptr;
    }
    return "max_newlines";
  }

 private:
  double min_punctuated_lines_;
  double max_short_lines_;
  size_t short_line_;
  double max_repeated_;
  double max_newlines_;
};

}  // namespace

CleanerKind fineweb_cleaner() {
  return {.name = "fineweb",
          .keys = {"min_punctuated_lines", "max_short_lines", "short_line", "max_repeated", "max_newlines", "side"},
          .way_out = "It is for whole documents of prose. Widen the limit that `flowtrain check` names.",
          .make = [](CleanerTable& table) { return drop_by_text(table, FineWebRules(table)); }};
}

}  // namespace flowtrain
