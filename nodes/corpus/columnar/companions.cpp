#include "nodes/corpus/columnar/companions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>

#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain {
namespace {

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// The first word of a name that is a split's, as in "train" and "wiki-test-00000.arrow". Empty if there is none.
std::string_view split_of(std::string_view name) {
  constexpr std::array<std::string_view, 6> splits{"train", "validation", "valid", "val", "dev", "test"};
  while (!name.empty()) {
    const std::string_view word = name.substr(0, name.find_first_of("-_.="));
    if (std::ranges::count(splits, word) > 0) return word;
    name.remove_prefix(std::min(name.size(), word.size() + 1));
  }
  return {};
}

bool is_unfinished(std::string_view path, std::string_view pattern) {
  return path.find("/_temporary/") != std::string_view::npos && pattern.find("_temporary") == std::string_view::npos;
}

}  // namespace

bool is_named_as_table(std::string_view path) {
  const std::string_view format = format_by_name(path);
  return format == "parquet" || format == "arrow";
}

bool accompanies_tables(std::string_view path, std::string_view pattern) {
  constexpr auto names = std::to_array<std::string_view>(
      {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "_SUCCESS", "_metadata",
       "_common_metadata", "LICENSE", "LICENSE.txt", "README", "README.txt"});
  const std::string_view name = last_name(path);
  const bool cached =
      name.starts_with("cache-") && name.ends_with(".arrow") && !last_name(pattern).starts_with("cache-");
  return cached || is_unfinished(path, pattern) || std::ranges::count(names, name) > 0 || name.ends_with(".md") ||
         name.ends_with(".crc") || name.ends_with("_$folder$") || name.starts_with("_committed_") ||
         name.starts_with("_started_");
}

void TableFolder::add(const std::string& path) {
  if (!path.starts_with(folder_ + '/')) return;
  is_delta_ = is_delta_ || path.find("/_delta_log/", folder_.size()) != std::string::npos;
  for (size_t start = folder_.size() + 1, end = 0; start < path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    const std::string_view name = std::string_view(path).substr(start, end - start);
    const std::string_view split = split_of(name);
    if (split.empty()) continue;
    const size_t split_end = start + static_cast<size_t>(split.end() - name.begin());
    splits_.emplace(split, end < path.size() ? path.substr(0, end) : path.substr(0, split_end) + '*');
    return;
  }
}

std::string TableFolder::objection() const {
  if (is_delta_)
    return folder_ + " is a Delta table, whose files may hold rows that were replaced.\n  Export it as plain Parquet.";
  if (splits_.size() < 2) return {};
  std::vector<std::string> names;
  names.reserve(splits_.size());
  for (const auto& entry : splits_) names.push_back(entry.first);
  return fmt::format("{0} holds the splits {1}.\n  Name one, as in \"{2}\". To read them all, write \"{0}/*\".",
                     folder_, listed(names), splits_.contains("train") ? splits_.at("train") : splits_.begin()->second);
}

void keep_only_tables(const std::string& pattern, Found& found) {
  const auto is_meant = [&](const Input& input) { return !accompanies_tables(input.path, pattern); };
  if (std::ranges::none_of(found.inputs,
                           [&](const Input& input) { return is_named_as_table(input.path) && is_meant(input); }))
    return;
  TableFolder folder(pattern);
  for (const Input& input : found.inputs) {
    if (is_meant(input)) folder.add(input.path);
    if (is_unfinished(input.path, pattern)) found.hidden.push_back(input.path);
  }
  std::erase_if(found.inputs, std::not_fn(is_meant));
  if (const std::string objection = folder.objection(); !objection.empty()) throw UsageError(objection);
}

}  // namespace flowtrain
