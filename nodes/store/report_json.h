#pragma once

// What the JSON outputs have in common. It brings in a heavy header, so include it from source files only.

#include "nodes/common/json.h"
#include "nodes/corpus/blocks.h"
#include "nodes/scoring/scores.h"

namespace flowtrain {

using Json = nlohmann::ordered_json;

Json json_of(const Account& account);
Json json_of(const Scores& scores);
/// Indented, with a final newline. Bytes that are not UTF-8, as a file's name may have, become U+FFFD.
std::string text_of(const Json& json);

}  // namespace flowtrain
