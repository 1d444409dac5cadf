#pragma once

// These limits bound what a file that is parsed whole may hold. docs/reference/files.md states each of these.

#include <cstdint>
#include <string>
#include <string_view>

#include "nodes/common/io/file.h"

namespace flowtrain::limits {

inline constexpr uint64_t job_bytes = 8 << 20;
inline constexpr uint64_t job_values = 500000;
inline constexpr uint64_t yaml_bytes = 1 << 20;
inline constexpr uint64_t settings_bytes = 16 << 20;  ///< Bounds a model folder's JSON and templates, and a report.
inline constexpr uint64_t state_bytes = 64 << 20;     ///< Bounds states, profiles, and a safetensors file's header.
inline constexpr uint64_t vocabulary_bytes = 256 << 20;
/// How deep tables and lists may nest in TOML, YAML and JSON, and how many pairs of braces a pattern may have.
inline constexpr int depth = 64;
inline constexpr size_t brace_choices = 100000;  ///< How many choices one file pattern's braces may stand for.

/// Throws if the JSON nests deeper than `depth`, before a parser has built anything. The error completes a sentence
/// that begins with the file's name.
void check_json_depth(std::string_view json);

/// Returns the text of a JSON file. Throws, with the file's name, unless it is within `most_bytes` and `depth`.
std::string read_json_text(const Path& file, uint64_t most_bytes);

}  // namespace flowtrain::limits
