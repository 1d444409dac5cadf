#pragma once

// These functions read and write numbers that have a unit, such as sizes in bytes.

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

/// Reads text such as "2e9 tokens" or "512MiB". Returns none unless the text begins with a finite number that is not
/// negative.
std::optional<Quantity> parse_quantity(std::string_view text);

/// Reads a size such as "512 MiB" or "1.5 GB", and returns it in bytes. Throws std::invalid_argument with the cause.
uint64_t parse_size(std::string_view text);

/// Writes a size in the largest binary unit that divides it exactly, such as "512 MiB".
std::string exact_size(uint64_t bytes);

}  // namespace flowtrain
