#pragma once

#include "gpu/cuda/plugin.h"

namespace flowtrain::gpu::cuda {

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options, const GpuInfo& gpu);

}  // namespace flowtrain::gpu::cuda
