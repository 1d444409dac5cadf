#pragma once

// Pieces of the messages that users read.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Such as "1,999,998".
std::string grouped(uint64_t number);

/// Such as "1 line" or "2,000 lines".
std::string counted(uint64_t number, std::string_view noun);

/// Such as "42 s", "3 min 05 s" or "2 h 10 min".
std::string format_duration(double seconds);

/// The candidate that `word` is most likely a slip for. Empty if none is a near miss.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// Such as " Did you mean rate?", with `quote` around the name, or nothing.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates,
                         std::string_view quote = "");

/// Such as "a, b, c", or "a, b and 7 more" past `most`.
std::string listed(const std::vector<std::string>& names, size_t most = SIZE_MAX);

}  // namespace flowtrain
