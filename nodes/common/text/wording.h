#pragma once

// These functions word the numbers, lists and suggestions in the messages that users read.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Writes the number with commas between its thousands, such as "1,999,998".
std::string grouped(uint64_t number);

/// Writes the number and its noun, in the singular or plural, such as "1 line" or "2,000 lines".
std::string counted(uint64_t number, std::string_view noun);

/// Writes a duration such as "42 s", "3 min 05 s" or "2 h 10 min".
std::string format_duration(double seconds);

/// The candidate that `word` is most likely a slip for. Empty if none is a near miss.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// Suggests the nearest candidate, as in " Did you mean rate?", with `quote` around its name. Empty if none is a near
/// miss.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates,
                         std::string_view quote = "");

/// Joins the names, as in "a, b, c". Those past the first `most` are only counted, as in "a, b and 7 more".
std::string listed(const std::vector<std::string>& names, size_t most = SIZE_MAX);

}  // namespace flowtrain
