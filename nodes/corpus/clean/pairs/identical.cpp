// The cleaner `identical` drops a pair whose target is a copy of its source, and so was never translated.

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {

CleanerKind identical_cleaner() {
  const auto make = [](CleanerTable& table) {
    const auto min_words = static_cast<size_t>(table.integer("min_words", 0, 0, 1 << 30));
    return drop_by_pair(table, [min_words](std::string_view source, std::string_view target) {
      return source == target && length_in(Unit::words, source) >= min_words ? "" : nullptr;
    });
  };
  return {.name = "identical",
          .keys = {"min_words"},
          .way_out = "Check that the source and the target are different files or fields.",
          .needs_pairs = true,
          .make = make};
}

}  // namespace flowtrain
