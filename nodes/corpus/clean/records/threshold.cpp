// The cleaner `threshold` keeps a record by a score that its row has under another key or in another column.

#include <atomic>
#include <charconv>
#include <cmath>
#include <memory>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/clean/rules.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {
namespace {

/// A rider's number, which may be in a string, or NaN if it has none.
double number_under(std::string_view riders, const std::string& key) {
  const std::string text = text_of_value(find_member(riders, key).value_or("null"));
  std::string_view digits = trimmed(text);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  double number = NAN;
  return std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end() ? number : NAN;
}

}  // namespace

CleanerKind threshold_cleaner() {
  const auto make = [](CleanerTable& table) -> Cleaner::Function {
    constexpr double most = 1e300;
    const std::string key = table.rider("field");
    if (!table.has("min") && !table.has("max")) table.fail("", "it sets no bound.\n  Give `min` or `max`.");
    const double lowest = table.has("min") ? table.real("min", 0, -most, most) : -HUGE_VAL;
    const double highest = table.has("max") ? table.real("max", 0, lowest, most) : HUGE_VAL;
    const auto warned = std::make_shared<std::atomic<bool>>();
    return [=, name = table.name(), reason = table.reason()](RecordBlock& block) {
      block.drop_if([&](size_t /*record*/, std::string_view record) -> std::optional<Drop> {
        const double score = number_under(riders_of(record), key);
        if (std::isnan(score) && !warned->exchange(true)) {
          const std::string value = text_of_value(find_member(riders_of(record), key).value_or("null"));
          log::warning(name + ": a record is dropped for having no number such as 0.5 under " + toml_string(key) +
                       (value.empty() ? "" : ", but " + toml_string(value.substr(0, 40))));
        }
        if (std::isnan(score)) return reason.by("no number");
        if (score < lowest) return reason.by("min");
        return score > highest ? std::optional(reason.by("max")) : std::nullopt;
      });
    };
  };
  return {.name = "threshold",
          .keys = {"field", "min", "max"},
          .way_out = "Check that its `field` names a key or a column that holds numbers, and check its bounds.",
          .make = make};
}

}  // namespace flowtrain
