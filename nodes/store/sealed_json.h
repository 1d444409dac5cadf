#pragma once

// State files: JSON that says its format and its writer, and holds the checksum of its own text.

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace flowtrain {

/// `json` must be an object.
std::string seal(nlohmann::json json, int format);

/// Throws LaterFormat, nlohmann::json::exception, or else an error that completes a sentence that begins with the
/// file's name.
nlohmann::json unseal(std::string text, int newest_format);

}  // namespace flowtrain
