#pragma once

// A dataset's prefixes, such as language tags, go before its texts on their way to a model.

#include <string>
#include <string_view>

namespace flowtrain {

struct Prefixes {
  std::string source;
  std::string target;

  bool empty() const { return source.empty() && target.empty(); }
  bool operator==(const Prefixes&) const = default;
};

/// Returns the text after the prefix and a space. Either may be empty, and then there is no space.
inline std::string prefixed(std::string_view prefix, std::string_view text) {
  return std::string(prefix).append(prefix.empty() || text.empty() ? 0 : 1, ' ').append(text);
}

}  // namespace flowtrain
