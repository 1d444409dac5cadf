#include "nodes/common/interval.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <stdexcept>

#include "nodes/common/text/quantities.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

using Unit = Interval::Unit;

struct Spelling {
  std::string_view plural;
  Unit unit;
  double scale = 1;
};

/// The first five are in the order of Unit.
constexpr std::array spellings{Spelling{"steps", Unit::steps},         Spelling{"epochs", Unit::epochs},
                               Spelling{"tokens", Unit::tokens},       Spelling{"records", Unit::records},
                               Spelling{"s", Unit::seconds},           Spelling{"min", Unit::seconds, 60},
                               Spelling{"h", Unit::seconds, 3600},     Spelling{"seconds", Unit::seconds},
                               Spelling{"minutes", Unit::seconds, 60}, Spelling{"hours", Unit::seconds, 3600},
                               Spelling{"days", Unit::seconds, 86400}};

/// So that ten times 0.1 epochs is one.
constexpr double slack = 1e-9;

}  // namespace

Interval Interval::parse(std::string_view text) {
  const std::optional<Quantity> quantity = parse_quantity(text);
  if (!quantity || quantity->unit.empty() || quantity->unit.starts_with(',')) {
    throw std::invalid_argument(fmt::format(
        "\"{}\" is not an interval.\n  Write a number and a unit, as \"500 steps\", \"0.5 epochs\" or \"10 min\".",
        text));
  }
  std::vector<std::string> names;
  for (const Spelling& spelling : spellings) {
    names.emplace_back(spelling.plural);
    if (spelling.plural != quantity->unit && spelling.plural != quantity->unit + "s") continue;
    const Interval interval{quantity->amount * spelling.scale, spelling.unit};
    if (interval.amount > 1e18) throw std::invalid_argument(fmt::format("\"{}\" is too long.", text));
    if (spelling.unit != Unit::epochs && spelling.unit != Unit::seconds && std::fmod(interval.amount, 1) != 0) {
      throw std::invalid_argument(fmt::format("\"{}\" is not a whole number of {}.", text, spelling.plural));
    }
    return interval;
  }
  throw std::invalid_argument(fmt::format("\"{}\" is not a unit.{}\n  The units are {}.", quantity->unit,
                                          did_you_mean(quantity->unit, names, "\""), listed(names)));
}

std::string Interval::to_string() const {
  std::string_view name = spellings[static_cast<size_t>(unit)].plural;
  if (unit == Unit::seconds && amount > 0 && std::fmod(amount, 60) == 0) return fmt::format("{} min", amount / 60);
  if (unit != Unit::seconds && amount == 1) name.remove_suffix(1);
  return fmt::format("{} {}", amount, name);
}

double Interval::measure(const Progress& progress) const {
  switch (unit) {
    case Unit::steps: return static_cast<double>(progress.steps);
    case Unit::epochs: return progress.epochs;
    case Unit::tokens: return static_cast<double>(progress.tokens);
    case Unit::records: return static_cast<double>(progress.records);
    case Unit::seconds: break;
  }
  return progress.seconds;
}

bool Interval::reached(const Progress& progress) const { return measure(progress) + slack >= amount; }

bool Interval::recurs(const Progress& before, const Progress& after) const {
  return std::floor((measure(after) + slack) / amount) > std::floor((measure(before) + slack) / amount);
}

bool Interval::splits_epochs() const { return unit == Unit::epochs && std::fmod(amount, 1) != 0; }

}  // namespace flowtrain
