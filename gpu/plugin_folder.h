#pragma once

// Finds the folder that holds the plugins: the CUDA back end, Open MPI and flowtrain-probe.

#include <filesystem>

namespace flowtrain::gpu {

/// lib/flowtrain, beside the folder of the running program, or that folder itself if it is lib/flowtrain. Where there
/// is none, it is the folder given to `also_seek_plugins_in`.
std::filesystem::path plugin_folder();

/// Names the plugins' folder for a program that has no lib/flowtrain of its own. Not thread-safe.
void also_seek_plugins_in(const std::filesystem::path& folder);

}  // namespace flowtrain::gpu
