#pragma once

// Turns the CUDA runtime's error codes into exceptions.

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace flowtrain::gpu::cuda {

/// Throws unless a runtime call succeeded.
inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would be blamed for it.
  throw std::runtime_error(std::string(call) + " failed: " + cudaGetErrorString(status));
}

}  // namespace flowtrain::gpu::cuda
