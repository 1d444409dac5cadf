#pragma once

// Makes the CUDA back end, and tells the rest of the plugin which device and stream it uses.

#include <cuda_runtime_api.h>
#include "gpu/cuda/plugin.h"

namespace flowtrain::gpu::cuda {

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options, const GpuInfo& gpu);

/// Where a back end queues its work.
struct Placement {
  int device = 0;
  cudaStream_t stream = nullptr;
};
Placement place_of(Backend& backend);

}  // namespace flowtrain::gpu::cuda
