#pragma once

#include <string>
#include <string_view>

namespace flowtrain {

/// One gzip member, of up to 2 GiB. The same text always gives the same bytes.
std::string gzip(std::string_view text);

}  // namespace flowtrain
