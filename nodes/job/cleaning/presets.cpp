#include "nodes/job/cleaning/presets.h"

#include <fmt/format.h>

#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/find.h"
#include "nodes/job/cleaning/opuscleaner.h"

namespace flowtrain {
namespace {

/// The chain that Firefox's translation models are cleaned with, up to its test of the language.
void add_pair_chain(Setting& list, const Setting& origin) {
  add_cleaner(list, origin, "whitespace");
  add_cleaner(list, origin, "unescape", {{"entities", R"("moses")"}});
  add_cleaner(
      list, origin, "markup",
      {{"footnotes", "false"}, {"urls", "false"}, {"links", "false"}, {"headings", "false"}, {"code", "false"}});
  add_cleaner(list, origin, "length", {{"min", "1"}, {"max", "150"}, {"max_word", "150"}});
  add_cleaner(list, origin, "markup", {{"bullets", "false"}});
  for (const char* kind : {"letters", "ratio", "numbers", "urls"}) add_cleaner(list, origin, kind);
}

void add_document_chain(Setting& list, const Setting& origin) {
  for (const char* kind : {"gopher_repetition", "gopher_quality", "c4", "fineweb"}) add_cleaner(list, origin, kind);
}

}  // namespace

void add_cleaner(Setting& list, const Setting& origin, const std::string& kind,
                 std::map<std::string, std::string> keys) {
  keys["kind"] = toml_string(kind);
  list.items.push_back(make_settings(keys, origin.place));
}

Setting spell_out_cleaners(const Section& parent, const Setting& clean, bool has_inputs) {
  Setting list{.type = Setting::Type::list, .place = clean.place};
  for (const Setting& item : clean.type == Setting::Type::list ? std::span(clean.items) : std::span(&clean, 1)) {
    if (item.type == Setting::Type::table) {
      list.items.push_back(item);
    } else if (item.type != Setting::Type::text) {
      parent.fail("clean",
                  "it must be a list of tables with a `kind`, or of presets.\n  Write such as [\"pairs\", { kind = "
                  "\"identical\" }].");
    } else if (item.text == "pairs") {
      add_pair_chain(list, item);
    } else if (item.text == "fineweb") {
      add_document_chain(list, item);
    } else if (!item.text.ends_with(".json")) {
      parent.fail("clean", fmt::format("unknown preset {}.{}\n  Write \"pairs\", \"fineweb\", the path of a "
                                       ".filters.json, or a table with a `kind`.",
                                       toml_string(item.text), did_you_mean(item.text, {"pairs", "fineweb"}, "\"")));
    } else if (has_inputs) {
      const Path file = anchor_path(item.folder, item.text);
      try {
        add_opuscleaner_filters(list, item, file);
      } catch (const std::exception& error) {
        parent.fail("clean", fmt::format("{}: {}", file.string(), error.what()));
      }
    }
  }
  return list;
}

}  // namespace flowtrain
