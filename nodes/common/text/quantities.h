#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace flowtrain {

/// A number, and the word that follows it.
struct Quantity {
  double amount = 0;
  std::string unit;
};

/// Reads such as "2e9 tokens" or "512MiB". None unless it begins with a finite number that is not negative.
std::optional<Quantity> parse_quantity(std::string_view text);

/// Reads such as "512 MiB" or "1.5 GB". Throws std::invalid_argument with the cause.
uint64_t parse_size(std::string_view text);

/// In the largest unit that loses nothing.
std::string exact_size(uint64_t bytes);

}  // namespace flowtrain
