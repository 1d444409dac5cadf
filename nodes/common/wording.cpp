#include "nodes/common/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace flowtrain {
namespace {

/// Insertions, deletions, changes, and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string grouped(uint64_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string counted(uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e12));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole % 3600 / 60);
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  // People write `learning_rate` for `rate` and `n_heads` for `heads`: a name inside the other is as near as a typo.
  const auto remoteness = [&](std::string_view name) {
    const size_t edits = edit_distance(word, name);
    const bool inside = std::min(word.size(), name.size()) >= 3 &&
                        (word.find(name) != std::string_view::npos || name.find(word) != std::string_view::npos);
    return std::pair(inside ? std::min<size_t>(edits, 2) : edits, edits);
  };
  const auto best = std::ranges::min_element(candidates, {}, remoteness);
  return best == candidates.end() ? "" : *best;
}

std::string listed(const std::vector<std::string>& names, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) text += (i == 0 ? "" : ", ") + names[i];
  if (names.size() > most) text += fmt::format(" and {} more", grouped(names.size() - most));
  return text;
}

}  // namespace flowtrain
