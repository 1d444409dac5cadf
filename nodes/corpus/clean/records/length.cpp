// The cleaner `length` drops a record with a text that is too short or too long, or that has too long a word.

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {

CleanerKind length_cleaner() {
  const auto make = [](CleanerTable& table) {
    constexpr int64_t most = int64_t{1} << 40;
    if (!table.has("min") && !table.has("max") && !table.has("max_word"))
      table.fail("", "it sets no bound.\n  Give `min`, `max` or `max_word`.");
    const Unit unit = read_unit(table, true);
    const int64_t least = table.integer("min", 0, 0, most);
    const int64_t longest = table.has("max") ? table.integer("max", 0, std::max<int64_t>(least, 1), most) : most;
    const size_t longest_word = table.has("max_word") ? table.integer("max_word", 0, 1, most) : most;
    return drop_by_text(table, [=](std::string_view text, size_t /*side*/) -> Broken {
      int64_t length = 0;
      bool has_long_word = false;
      if (unit != Unit::characters || text.size() > longest_word) {
        for_each_word(text, unit, [&](std::string_view word) {
          ++length;
          has_long_word = has_long_word || (word.size() > longest_word && count_characters(word) > longest_word);
        });
      }
      if (unit == Unit::characters) length = static_cast<int64_t>(count_characters(text));
      if (length < least) return "min";
      if (length > longest) return "max";
      return has_long_word ? "max_word" : nullptr;
    });
  };
  return {.name = "length",
          .keys = {"min", "max", "max_word", "unit", "side"},
          .way_out = "Widen its `min` and `max`, or check its `unit`.",
          .make = make};
}

}  // namespace flowtrain
