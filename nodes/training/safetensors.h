#pragma once

// The safetensors format, for f32 tensors.

#include <string>
#include <string_view>
#include <vector>

#include "gpu/host_tensor.h"

namespace flowtrain {

/// What comes before the tensors' values, which follow end to end in the same order.
std::string safetensors_header(const std::vector<gpu::HostTensor>& tensors);

/// In the order of their names. Its errors complete a sentence that begins with the file's name.
std::vector<gpu::HostTensor> parse_safetensors(std::string_view content);

}  // namespace flowtrain
