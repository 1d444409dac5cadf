#include "nodes/formats/shortlist.h"

#include <fmt/format.h>

#include <algorithm>

namespace flowtrain {
namespace {

/// Both tables part their fields by white space, so they cannot name a token that holds any.
bool fits_a_table(const std::string& name) { return name.find_first_of(" \t\n\v\f\r") == std::string::npos; }

}  // namespace

void Shortlist::add(std::span<const int32_t> source, std::span<const int32_t> target, std::span<const int32_t> links) {
  for (const int32_t id : target) ++occurrences_[id];
  std::vector<bool> linked(target.size());
  for (size_t link = 0; link < links.size(); link += 2) {
    ++links_[source[links[link + 1]]][target[links[link]]];
    linked[links[link]] = true;
  }
  // What no source token accounts for goes to the source's end, which every source has.
  for (size_t place = 0; place < target.size(); ++place) {
    if (!linked[place]) ++links_[source.back()][target[place]];
  }
}

Shortlist::Counts Shortlist::ranked(Counts counts, size_t most) {
  std::ranges::sort(counts, [](const auto& left, const auto& right) {
    return std::pair(right.second, left.first) < std::pair(left.second, right.first);
  });
  counts.resize(std::min(counts.size(), most));
  return counts;
}

std::string Shortlist::for_marian(const Names& sources, const Names& targets) const {
  std::string table;
  for (size_t source = 0; source < links_.size(); ++source) {
    uint64_t all = 0;
    for (const auto& [target, count] : links_[source]) all += count;
    for (const auto& [target, count] : ranked({links_[source].begin(), links_[source].end()}, 2 * best_for_each)) {
      if (fits_a_table(targets[target]) && fits_a_table(sources[source]))
        table += fmt::format("{} {} {:.7f}\n", targets[target], sources[source],
                             static_cast<double>(count) / static_cast<double>(all));
    }
  }
  return table;
}

size_t Shortlist::first_ids() const {
  size_t ids = 0;
  for (size_t found = 0; ids < occurrences_.size() && found < commonest; ++ids) found += occurrences_[ids] > 0 ? 1 : 0;
  return ids;
}

std::string Shortlist::for_ctranslate2(const Names& sources, const Names& targets) const {
  std::string table;
  const auto add_line = [&](const std::string& source, const Counts& best) {
    std::vector<std::string_view> names;
    for (const auto& [target, count] : best) {
      if (count > 0 && fits_a_table(targets[target])) names.emplace_back(targets[target]);
    }
    if (!names.empty() && fits_a_table(source)) table += fmt::format("{}\t{}\n", source, fmt::join(names, " "));
  };
  Counts all;
  for (const uint64_t count : occurrences_) all.emplace_back(static_cast<int32_t>(all.size()), count);
  add_line("", ranked(std::move(all), commonest));
  for (size_t source = 0; source < links_.size(); ++source)
    add_line(sources[source], ranked({links_[source].begin(), links_[source].end()}, best_for_each));
  return table;
}

}  // namespace flowtrain
