#pragma once

// These functions turn the paths and patterns of a job into the files that they name.

#include <string>
#include <vector>

#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// `path` made absolute: against `base`, or against the home folder if it begins with "~/".
Path anchor_path(const Path& base, const std::string& path);

/// Makes absolute, as `anchor_path` does, a path that may be a glob. If it is one, the characters of `base` are escaped
/// so that they stand for themselves. An address comes back as it is.
std::string anchor_pattern(const Path& base, const std::string& pattern);

struct Found {
  std::vector<Input> inputs;
  std::vector<std::string> hidden;  ///< The hidden files that were passed over.
};

/// Finds the inputs that a file's name, a folder, a glob or "-" means, in natural order. Folders are searched to any
/// depth. Where the path goes on past a file, the rest is for that file's members. It opens no file. If there is
/// nothing, throws UsageError with what is there instead.
Found find_inputs(const std::string& pattern, const Source& source);
/// Finds the inputs on this machine, or else at the address that the pattern is.
Found find_inputs(const std::string& pattern);

/// Finds files on this machine as `find_inputs` does, but throws UsageError at a stream or at an archive's members,
/// since only whole regular files will do.
std::vector<Path> find_files(const std::string& pattern);

}  // namespace flowtrain
