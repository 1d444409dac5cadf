#include "nodes/common/text/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>

namespace flowtrain {
namespace {

/// Counts the insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`.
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

/// Returns `name` in lower case, with each hyphen turned into an underscore.
std::string folded(std::string_view name) {
  std::string text(name);
  for (char& letter : text)
    letter = letter == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Whether `part` is whole words of `name`, as `rate` is of `learning_rate`, or begins it, as `dedup` does
/// `deduplicate`.
bool is_part_of(const std::string& part, const std::string& name) {
  return part.size() >= 3 && (name.starts_with(part) || (name + "_").find("_" + part + "_") != std::string::npos);
}

/// Ranks how far `word` is from `name`, where lower is nearer. Returns nullopt unless `word` is a near miss.
std::optional<std::pair<size_t, size_t>> remoteness(const std::string& word, const std::string& name) {
  constexpr size_t longest = 256;
  if (std::max(word.size(), name.size()) > longest) return std::nullopt;
  const size_t edits = edit_distance(word, name);
  // A shared word or stem says more than two edits do, which turn `max_rate` into `min_rate`.
  const auto stem = static_cast<size_t>(std::ranges::mismatch(word, name).in1 - word.begin());
  const bool other_ending = stem >= 6 && stem + 1 >= name.size();
  if (is_part_of(word, name) || is_part_of(name, word) || other_ending) return std::pair(size_t{1}, edits);
  // One edit makes any two short names alike, unless it only adds a letter, as from "G" to "GB".
  const size_t length = std::max(word.size(), name.size());
  const size_t allowed = length >= 12 ? 3 : length >= 6 ? 2 : length >= 3 || word.size() != name.size() ? 1 : 0;
  return edits <= allowed ? std::optional(std::pair(edits, edits)) : std::nullopt;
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
  const std::string wanted = folded(word);
  std::string best;
  std::optional<std::pair<size_t, size_t>> least;
  for (const std::string& candidate : candidates) {
    const auto distance = remoteness(wanted, folded(candidate));
    if (!distance || (least && *least <= *distance)) continue;
    least = distance;
    best = candidate;
  }
  return best;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates, std::string_view quote) {
  const std::string name = nearest(word, candidates);
  return name.empty() ? "" : fmt::format(" Did you mean {0}{1}{0}?", quote, name);
}

std::string listed(const std::vector<std::string>& names, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) text += (i == 0 ? "" : ", ") + names[i];
  if (names.size() > most) text += fmt::format(" and {} more", grouped(names.size() - most));
  return text;
}

}  // namespace flowtrain
