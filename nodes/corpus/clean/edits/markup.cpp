// The cleaner `markup` removes bullets, addresses and Wikipedia's markup that only one side of a pair has.

#include <set>

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {
namespace {

struct Markup {
  std::string_view sign;  ///< What every match holds.
  Regex pattern;
  std::string_view replacement;
  bool by_count = false;  ///< The sides agree if they have as many, whatever their text.

  std::set<std::string_view> found_in(std::string_view text) const {
    std::set<std::string_view> found;
    pattern.for_each(text, [&](const Regex::Match& match) { found.insert(match[0]); });
    return found;
  }

  bool differs(std::string_view source, std::string_view target) const {
    const std::set<std::string_view> left = found_in(source);
    const std::set<std::string_view> right = found_in(target);
    if (by_count) return left.size() != right.size();
    const size_t shared = std::ranges::count_if(left, [&](std::string_view each) { return right.contains(each); });
    return shared < left.size() + right.size() - 2 * shared;
  }
};

std::vector<Markup> read_markups(CleanerTable& table) {
  std::vector<Markup> all;
  const auto add = [&](const char* key, const Markup& markup) {
    if (table.flag(key, true)) all.push_back(markup);
  };
  add("bullets", {"•", Regex("^• *"), "", true});
  add("footnotes", {"[", Regex(R"(\[[0-9]+\])")});
  add("urls",
      {"://", Regex(R"(https?://[-A-Za-z0-9@:%._+~#=]{1,256}\.[A-Za-z0-9()]{1,6}\b[-A-Za-z0-9()@:%_+.~#?&/=]*)")});
  add("links", {"[[", Regex(R"(\[\[(?:.{1,500}?\|)?(.{1,500}?)\]\])", {.timed = true}), R"(\1)", true});
  add("headings", {"==", Regex(R"((={2,9}).{1,500}?\1)"), "", true});
  return all;
}

}  // namespace

CleanerKind markup_cleaner() {
  const auto make = [](CleanerTable& table) {
    const std::vector<Markup> markups = read_markups(table);
    const bool drops_code = table.flag("code", true);
    const bool always = table.flag("always", false);
    return naming_costly_pattern(
        table, edit_together(table, [=](std::span<std::string> texts) -> Broken {
          const auto any_has = [&](std::string_view sign) {
            return std::ranges::any_of(texts,
                                       [&](const std::string& text) { return text.find(sign) != std::string::npos; });
          };
          if (drops_code && any_has(".mw-parser-output")) return "code";
          bool edited = false;
          for (const Markup& markup : markups) {
            if (!any_has(markup.sign) || (!always && texts.size() == 2 && !markup.differs(texts[0], texts[1])))
              continue;
            for (std::string& text : texts) text = markup.pattern.replace(text, markup.replacement);
            edited = true;
          }
          for (std::string& text : texts.first(edited ? texts.size() : 0)) text = std::string(trimmed(text));
          return nullptr;
        }));
  };
  return {.name = "markup",
          .keys = {"bullets", "footnotes", "urls", "links", "headings", "code", "always"},
          .way_out = "Turn off the kind of markup that leaves no text.",
          .make = make};
}

}  // namespace flowtrain
