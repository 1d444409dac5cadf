// The cleaner `replace` replaces each match of a pattern.

#include <fmt/format.h>

#include "nodes/common/log.h"
#include "nodes/corpus/clean/rules.h"

namespace flowtrain {

CleanerKind replace_cleaner() {
  const auto make = [](CleanerTable& table) {
    const Regex pattern = read_pattern(table);
    const std::string replacement = table.text("with", "");
    Regex(R"(\\(.))").for_each(replacement, [&](const Regex::Match& escape) {
      const char letter = escape[1][0];
      if (letter == '\\' || (letter >= '1' && letter <= '9' && static_cast<size_t>(letter - '0') <= pattern.groups()))
        return;
      table.fail(
          "with",
          fmt::format("{} names no group of the pattern.\n  Write \\1 for the first group, and \\\\ for a backslash.",
                      escape[0]));
    });
    if (pattern.groups() > 0 && replacement.find("$1") != std::string::npos)
      log::warning(table.name() + ".with: $1 is plain text. The first group is \\1.");
    return naming_costly_pattern(table, edit_texts(table, [=](std::string& text) -> Broken {
                                   if (pattern.find(text)) text = pattern.replace(text, replacement);
                                   return nullptr;
                                 }));
  };
  return {.name = "replace",
          .keys = {"pattern", "with", "literal", "ignore_case", "side"},
          .way_out = "Narrow its pattern, which leaves no text.",
          .make = make};
}

}  // namespace flowtrain
