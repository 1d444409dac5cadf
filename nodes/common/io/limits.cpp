#include "nodes/common/io/limits.h"

#include <fmt/core.h>

#include <stdexcept>

namespace flowtrain::limits {

void check_json_depth(std::string_view json) {
  int open = 0;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char byte = json[at];
    if (byte == '"') in_string = !in_string;
    if (in_string) {
      at += byte == '\\' ? 1 : 0;
    } else if (byte == ']' || byte == '}') {
      open = std::max(0, open - 1);
    } else if ((byte == '[' || byte == '{') && ++open > depth) {
      throw std::runtime_error(
          fmt::format("is nested more than {} levels deep at byte {}, which is the limit", depth, at));
    }
  }
}

std::string read_json_text(const Path& file, uint64_t most_bytes) {
  std::string text = read_file(file, most_bytes);
  try {
    check_json_depth(text);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{} {}.\n  Check that it is the right file.", file.string(), error.what()));
  }
  return text;
}

}  // namespace flowtrain::limits
