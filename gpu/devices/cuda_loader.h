#pragma once

// Loads the CUDA back end's plugin at run time, so that the program also starts on a machine without a GPU.

#include "gpu/cuda/plugin.h"

namespace flowtrain::gpu {

/// Whether the machine shows any sign of an NVIDIA GPU, usable or not. Cheap.
bool may_have_gpu();

/// Loads the plugin on the first call. Throws, naming what is missing: the driver, the plugin or a library.
/// FLOWTRAIN_CUDA_PLUGIN names another plugin to load, which needs no driver.
const CudaPlugin& cuda_plugin();

}  // namespace flowtrain::gpu
