#pragma once

// This header compresses text in memory, in the gzip format.

#include <string>
#include <string_view>

namespace flowtrain {

/// Compresses up to 2 GiB of text into one gzip member. The same text always gives the same bytes.
std::string gzip(std::string_view text);

}  // namespace flowtrain
