// The cleaner `regex` drops a record with a text that matches a pattern, or one with a text that does not.

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {

CleanerKind regex_cleaner() {
  const auto make = [](CleanerTable& table) {
    const Regex pattern = read_pattern(table);
    const bool keeps = table.flag("keep", false);
    return naming_costly_pattern(table, drop_by_text(table, [=](std::string_view text, size_t /*side*/) {
                                   return static_cast<bool>(pattern.find(text)) != keeps ? "" : nullptr;
                                 }));
  };
  return {.name = "regex",
          .keys = {"pattern", "keep", "literal", "ignore_case", "side"},
          .way_out = "Check its pattern. It drops what matches, or with keep = true what does not.",
          .make = make};
}

}  // namespace flowtrain
