#pragma once

// With a lexical shortlist, a translation's tokens come only from those that its source makes likely.

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace flowtrain {

struct ShortlistTable {
  std::vector<int32_t> common;                  ///< The target tokens that any source may have.
  std::vector<std::vector<int32_t>> by_source;  ///< The further ones that each source token brings.

  /// The tokens that a source may be translated with, and `also`, in ascending order and without `banned`.
  std::vector<int32_t> list_for(std::span<const int32_t> source, std::vector<int32_t> also,
                                std::span<const int32_t> banned) const {
    also.insert(also.end(), common.begin(), common.end());
    for (const int32_t token : source) also.insert(also.end(), by_source.at(token).begin(), by_source.at(token).end());
    std::vector<char> listed(std::ranges::max(also) + 1);
    for (const int32_t token : also) listed[token] = std::ranges::count(banned, token) == 0 ? 1 : 0;
    also.clear();
    for (int32_t token = 0; token < std::ssize(listed); ++token) {
      if (listed[token] != 0) also.push_back(token);
    }
    return also;
  }
};

}  // namespace flowtrain
