#pragma once

// `flowtrain average` makes one checkpoint out of several.

#include <vector>

#include "nodes/common/io/file_system.h"

namespace flowtrain {

/// Writes a checkpoint whose weights are the mean of those of `runs`, and which has no optimizer. With `last` above 0,
/// each must be an output folder, and stands for so many of its newest checkpoints. Returns those that it averaged.
/// `output` must be absent or empty.
std::vector<Path> average_checkpoints(const std::vector<Path>& runs, int64_t last, const Path& output,
                                      FileSystem& file_system);

}  // namespace flowtrain
