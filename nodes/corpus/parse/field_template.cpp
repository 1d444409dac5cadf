#include "nodes/corpus/parse/field_template.h"

#include <algorithm>
#include <stdexcept>

namespace flowtrain {

std::vector<std::string> parse_field_template(std::string_view field) {
  if (field.find('}', field.find('{')) == std::string_view::npos) return {};
  std::vector<std::string> parts(1);
  while (!field.empty()) {
    const bool doubled = field.starts_with("{{") || field.starts_with("}}");
    if (doubled || (field[0] != '{' && field[0] != '}')) {
      parts.back() += field[0];
      field.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const size_t close = field.find_first_of("{}", 1);
    if (field[0] == '}' || close == std::string_view::npos || field[close] == '{')
      throw std::invalid_argument("a brace has no partner");
    if (close == 1) throw std::invalid_argument("a pair of braces names no key");
    parts.emplace_back(field.substr(1, close - 1));
    parts.emplace_back();
    field.remove_prefix(close + 1);
  }
  return parts;
}

std::vector<std::string> keys_read_by(const std::vector<std::string>& fields) {
  std::vector<std::string> keys;
  const auto add = [&](const std::string& key) {
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
  };
  for (const std::string& field : fields) {
    const std::vector<std::string> parts = parse_field_template(field);
    if (parts.empty()) add(field);
    for (size_t part = 1; part < parts.size(); part += 2) add(parts[part]);
  }
  return keys;
}

}  // namespace flowtrain
