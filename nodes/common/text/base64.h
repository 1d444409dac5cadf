#pragma once

// Base64 carries bytes in JSON.

#include <optional>
#include <string>
#include <string_view>

namespace flowtrain {

std::string to_base64(std::string_view bytes);
/// None if the text is not Base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace flowtrain
