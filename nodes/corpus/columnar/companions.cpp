#include "nodes/corpus/columnar/companions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain {
namespace {

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool is_table(const Input& input) {
  const std::string_view format = format_by_name(input.path);
  return format == "parquet" || format == "arrow";
}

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

void refuse_several_splits(const std::string& folder, const std::vector<Input>& inputs) {
  std::map<std::string, std::string> patterns;  // The pattern that names each split.
  for (const Input& input : inputs) {
    if (!is_table(input) || !input.path.starts_with(folder + '/')) continue;
    for (size_t start = folder.size() + 1, end = 0; start < input.path.size(); start = end + 1) {
      end = std::min(input.path.find('/', start), input.path.size());
      const std::string_view name = std::string_view(input.path).substr(start, end - start);
      const std::string_view split = split_of(name);
      if (split.empty()) continue;
      const size_t split_end = start + static_cast<size_t>(split.end() - name.begin());
      patterns.emplace(split,
                       end < input.path.size() ? input.path.substr(0, end) : input.path.substr(0, split_end) + '*');
      break;
    }
  }
  if (patterns.size() < 2) return;
  std::vector<std::string> splits;
  splits.reserve(patterns.size());
  for (const auto& entry : patterns) splits.push_back(entry.first);
  throw UsageError(
      fmt::format("{0} holds the splits {1}.\n  Name one, as in \"{2}\". To read them all, write \"{0}/*\".", folder,
                  listed(splits), patterns.contains("train") ? patterns["train"] : patterns.begin()->second));
}

}  // namespace

bool describes_tables(std::string_view path) {
  constexpr auto names = std::to_array<std::string_view>(
      {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "_SUCCESS", "_metadata",
       "_common_metadata", "LICENSE", "LICENSE.txt", "README", "README.txt"});
  const std::string_view name = last_name(path);
  return std::ranges::count(names, name) > 0 || name.ends_with(".md") || name.ends_with(".crc") ||
         name.starts_with("_committed_") || name.starts_with("_started_");
}

void keep_only_tables(const std::string& pattern, Found& found) {
  if (std::ranges::none_of(found.inputs, is_table)) return;
  std::set<std::string> saved;
  for (const Input& input : found.inputs) {
    if (!last_name(input.path).starts_with("cache-") && is_table(input)) saved.insert(folder_of(input.path));
  }
  std::erase_if(found.inputs, [&](const Input& input) {
    const bool cached = last_name(input.path).starts_with("cache-") && input.path.ends_with(".arrow") &&
                        saved.contains(folder_of(input.path));
    return cached || describes_tables(input.path);
  });
  refuse_several_splits(pattern, found.inputs);
}

}  // namespace flowtrain
