#pragma once

// A state file is JSON that says its format and its writer, and holds the checksum of its own text.

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace flowtrain {

/// Returns the text of `json`, which must be an object, with its format, its writer and its checksum added.
std::string seal(nlohmann::json json, int format);

/// Parses text that `seal` made, and checks its checksum and its format. Throws LaterFormat, nlohmann::json::exception,
/// or else an error that completes a sentence that begins with the file's name.
nlohmann::json unseal(std::string text, int newest_format);

}  // namespace flowtrain
