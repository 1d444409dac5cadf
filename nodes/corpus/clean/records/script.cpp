// The cleaner `script` drops a record with a text whose letters are not in the script that it should have.

#include <fmt/format.h>
#include <unicode/uscript.h>

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

using Scripts = std::vector<UScriptCode>;

/// Reads names that are joined by +. A language's code stands for its scripts.
Scripts scripts_named(const CleanerTable& table, const std::string& names) {
  Scripts scripts;
  for_each_part(names, '+', [&](std::string_view name) {
    std::array<UScriptCode, 8> found{};
    UErrorCode status = U_ZERO_ERROR;
    const int32_t count = uscript_getCode(std::string(name).c_str(), found.data(), found.size(), &status);
    if (U_FAILURE(status) != 0 || count == 0 || name.empty())
      table.fail(
          "is",
          fmt::format("{} is no script.\n  Give Unicode's name for one, such as \"Latin\", \"Cyrillic\" or \"Han\".",
                      toml_string(name)));
    for (const UScriptCode script : std::span(found).first(count)) {
      // No character has one of these codes, each of which stands for a writing system.
      if (script == USCRIPT_JAPANESE) scripts.insert(scripts.end(), {USCRIPT_HIRAGANA, USCRIPT_KATAKANA});
      if (script == USCRIPT_KOREAN) scripts.push_back(USCRIPT_HANGUL);
      const bool has_han = script == USCRIPT_JAPANESE || script == USCRIPT_KOREAN || script == USCRIPT_SIMPLIFIED_HAN ||
                           script == USCRIPT_TRADITIONAL_HAN;
      scripts.push_back(has_han ? USCRIPT_HAN : script);
    }
  });
  return scripts;
}

}  // namespace

CleanerKind script_cleaner() {
  const auto make = [](CleanerTable& table) {
    const std::vector<std::string> names = table.texts("is");
    if (names.size() > (table.field_count() == 1 ? 1 : 2))
      table.fail(
          "is",
          "it takes one script, or one for each side.\n  Join the scripts of one text with +, as in \"Han+Latin\".");
    const std::array scripts{scripts_named(table, names.front()), scripts_named(table, names.back())};
    return drop_by_text(
        table, [scripts, least = table.reals("min", 0.5, 0, 1)](std::string_view text, size_t side) -> Broken {
          const CharClasses classes;
          size_t letters = 0;
          size_t own = 0;
          while (!text.empty()) {
            const char32_t code = take_character(text);
            if ((classes(code) & CharClass::letter) == 0) continue;
            ++letters;
            const auto has_it = [&](UScriptCode script) {
              return code < 0x80 ? script == USCRIPT_LATIN : uscript_hasScript(static_cast<UChar32>(code), script) != 0;
            };
            own += std::ranges::any_of(scripts[side], has_it) ? 1 : 0;
          }
          return letters > 0 && share_of(own, letters) < least[side] ? "" : nullptr;
        });
  };
  return {.name = "script",
          .keys = {"is", "min", "side"},
          .way_out = "Check the order of its `is`, or lower its `min`.",
          .make = make};
}

}  // namespace flowtrain
