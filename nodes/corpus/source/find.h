#pragma once

#include <string>
#include <vector>

#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// `path` made absolute: against `base`, or against the home folder if it begins with "~/".
Path anchor_path(const Path& base, const std::string& path);

/// The same for what may be a glob, in which the characters of `base` must then stand for themselves.
std::string anchor_pattern(const Path& base, const std::string& pattern);

struct Found {
  std::vector<Input> inputs;
  std::vector<std::string> hidden;  ///< What was passed over.
};

/// What a file's name, a folder, a glob or "-" means, in natural order. Folders are searched to any depth. Where the
/// path goes on past a file, the rest is for that file's members. It opens no file. If there is nothing, throws
/// UsageError with what is there instead.
Found find_inputs(const std::string& pattern, const Source& source = local_files());

/// As `find_inputs` on this machine, where only whole regular files will do.
std::vector<Path> find_files(const std::string& pattern);

}  // namespace flowtrain
