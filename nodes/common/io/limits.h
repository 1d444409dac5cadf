#pragma once

// The most that a file which is parsed whole may hold. docs/files.md states each of these.

#include <cstdint>
#include <string>
#include <string_view>

#include "nodes/common/io/file.h"

namespace flowtrain::limits {

inline constexpr uint64_t job_bytes = 8 << 20;
inline constexpr uint64_t job_values = 500000;
inline constexpr uint64_t yaml_bytes = 1 << 20;
inline constexpr uint64_t settings_bytes = 16 << 20;  ///< A model folder's JSON and templates, and a report.
inline constexpr uint64_t state_bytes = 64 << 20;     ///< States, profiles, and the header of a safetensors file.
inline constexpr uint64_t vocabulary_bytes = 256 << 20;
inline constexpr int depth = 64;                 ///< Of tables and lists in TOML, YAML and JSON.
inline constexpr size_t brace_choices = 100000;  ///< That one pattern of files may stand for.

/// Throws past `depth`, before a parser has built anything. The error completes a sentence that begins with the file's
/// name.
void check_json_depth(std::string_view json);

/// The text of a JSON file, which is within `most_bytes` and `depth`. Otherwise it throws, with the file's name.
std::string read_json_text(const Path& file, uint64_t most_bytes);

}  // namespace flowtrain::limits
