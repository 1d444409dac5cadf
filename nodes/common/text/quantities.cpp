#include "nodes/common/text/quantities.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

struct SizeUnit {
  std::string_view name;
  uint64_t bytes;
};

constexpr std::array size_units{SizeUnit{"TiB", uint64_t{1} << 40},
                                SizeUnit{"GiB", 1 << 30},
                                SizeUnit{"MiB", 1 << 20},
                                SizeUnit{"KiB", 1 << 10},
                                SizeUnit{"B", 1},
                                SizeUnit{"TB", 1000000000000},
                                SizeUnit{"GB", 1000000000},
                                SizeUnit{"MB", 1000000},
                                SizeUnit{"kB", 1000},
                                SizeUnit{"KB", 1000}};

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

}  // namespace

std::optional<Quantity> parse_quantity(std::string_view text) {
  // Underscores may group the digits, as in TOML's own numbers.
  std::string plain(text);
  std::erase(plain, '_');
  // Text that was copied from a page often has a no-break space before its unit.
  for (const std::string_view space : {"\u00a0", "\u202f", "\t"}) {
    for (size_t at = 0; (at = plain.find(space)) != std::string::npos;) plain.replace(at, space.size(), " ");
  }
  plain = std::string(trimmed(plain));
  double amount = 0;
  const auto [rest, failure] = std::from_chars(plain.data(), plain.data() + plain.size(), amount);
  if (failure != std::errc() || !std::isfinite(amount) || std::signbit(amount)) return std::nullopt;
  return Quantity{amount, std::string(trimmed(std::string_view(plain).substr(rest - plain.data())))};
}

uint64_t parse_size(std::string_view text) {
  const std::optional<Quantity> quantity = parse_quantity(text);
  if (!quantity || quantity->unit.empty()) {
    throw std::invalid_argument(
        fmt::format("\"{}\" is not a size.\n  Write a number and a unit, as \"512 MiB\".", text));
  }
  std::vector<std::string> names;
  for (const SizeUnit& unit : size_units) {
    names.emplace_back(unit.name);
    if (unit.name != quantity->unit) continue;
    const double bytes = quantity->amount * static_cast<double>(unit.bytes);
    if (bytes < 1 || bytes > 0x1p60) throw std::invalid_argument(fmt::format("\"{}\" is not a possible size.", text));
    return static_cast<uint64_t>(bytes);
  }
  throw std::invalid_argument(fmt::format("\"{}\" is not a unit of size.{}\n  The units are {}.", quantity->unit,
                                          did_you_mean(quantity->unit, names, "\""), listed(names)));
}

std::string exact_size(uint64_t bytes) {
  for (const SizeUnit& unit : size_units) {
    if (bytes % unit.bytes == 0) return fmt::format("{} {}", bytes / unit.bytes, unit.name);
  }
  return {};
}

}  // namespace flowtrain
