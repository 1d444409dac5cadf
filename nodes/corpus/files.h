#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nodes/common/file.h"

namespace flowtrain {

/// `path` made absolute: against `base`, or against the home folder if it begins with "~/".
Path anchor_path(const Path& base, const std::string& path);

/// The same for what may be a glob, in which the characters of `base` must then stand for themselves.
std::string anchor_pattern(const Path& base, const std::string& pattern);

/// The regular files that a file's name, a folder or a glob means, in natural order. Folders are searched to any
/// depth, skipping hidden names. If there are none, throws UsageError with what is there instead.
std::vector<Path> find_files(const std::string& pattern);

/// Orders runs of digits by their value, so that "part2" comes before "part10", and the rest by byte.
bool naturally_before(std::string_view a, std::string_view b);

}  // namespace flowtrain
