// The cleaner `ratio` drops a pair of which one side is far longer than the other.

#include "nodes/corpus/clean/rules.h"

namespace flowtrain {

CleanerKind ratio_cleaner() {
  const auto make = [](CleanerTable& table) {
    const double most = table.real("max", 2, 1, 1e9);
    const Unit unit = read_unit(table, true);
    return drop_by_pair(table, [=](std::string_view source, std::string_view target) {
      const size_t left = length_in(unit, source);
      const size_t right = length_in(unit, target);
      const bool one_is_empty = (left == 0) != (right == 0);
      return one_is_empty || share_of(std::max(left, right), std::min(left, right)) > most ? "" : nullptr;
    });
  };
  return {.name = "ratio",
          .keys = {"max", "unit"},
          .way_out = "Check that the sides are in step, or raise its `max`.",
          .needs_pairs = true,
          .make = make};
}

}  // namespace flowtrain
