#pragma once

// Copies tensors of f32 or bf16 between a device and vectors of floats on the host.

#include <span>
#include <vector>

#include "gpu/backend.h"

namespace flowtrain::gpu {

/// The values of a tensor of f32 or bf16.
std::vector<float> download_floats(Backend& backend, const Tensor& tensor);
/// Fills a tensor of f32 or bf16 from `values`, which holds its dense rows. For bf16, each value is rounded.
void upload_floats(Backend& backend, const Tensor& tensor, std::span<const float> values);

}  // namespace flowtrain::gpu
