#include "nodes/job/modifier_tables.h"

#include "nodes/curriculum/modifiers/kinds.h"

namespace flowtrain {

Modifiers read_modifiers(Section& parent, const std::string& key, std::map<std::string, std::string>& /*files*/) {
  constexpr std::array makers{modifiers::upper_case, modifiers::title_case, modifiers::remove_end_punct};
  Modifiers result;
  for (Section& table : parent.list(key, {{"kind", "probability"}})) {
    for (const char* needed : {"kind", "probability"}) {
      if (!table.has(needed)) table.fail(needed, "this key is missing.");
    }
    const size_t kind = table.choice("kind", "", {{"upper_case", "title_case", "remove_end_punct"}});
    result.push_back(makers[kind](table.real("probability", 0, {.most = 1})));
  }
  return result;
}

}  // namespace flowtrain
