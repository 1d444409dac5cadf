#include "nodes/corpus/convert/converter.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/unpack/listing.h"

namespace flowtrain::convert {

std::string DefaultFields::note(const std::string& name, size_t field, const std::string& shard) {
  constexpr size_t most_names = 1000;
  const std::lock_guard lock(mutex_);
  const auto found = fields_.find(name);
  if (found != fields_.end()) return found->second.first == field ? "" : found->second.second;
  if (fields_.size() < most_names) fields_.emplace(name, std::pair(field, shard));
  return {};
}

void Shard::corrupt(uint64_t line, std::string_view cause, std::string_view way_out) const {
  throw std::runtime_error(
      fmt::format("{}:{}: the file is cut short or corrupt: {}.\n  {}", name, line, cause, way_out));
}

void Shard::refuse(std::string_view cause) const {
  throw LateUsageError(fmt::format("{}: {} {}", dataset.key(), name, cause));
}

void Shard::take_by_default(const std::vector<std::string>& names, std::string_view noun) const {
  for (size_t field = 0; field < names.size(); ++field) {
    const std::string other = defaults.note(ascii_lowercase(names[field]), field, name);
    if (other.empty()) continue;
    refuse(fmt::format("has the {} {} in another place than {} has.\n  Give the order with {}.fields = [{}].", noun,
                       list_names({names[field]}), other, dataset.key(), list_names(names)));
  }
  note(
      log::Level::info, "default fields",
      fmt::format("takes the {}{} {}. `fields` chooses others.", noun, names.size() > 1 ? "s" : "", list_names(names)));
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t most_names = 30;
  constexpr size_t most_bytes = 60;
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names)
    quoted.push_back(toml_string(name.size() > most_bytes ? name.substr(0, most_bytes) + "..." : name));
  return listed(quoted, most_names);
}

}  // namespace flowtrain::convert
