#pragma once

// These functions write and read the safetensors format. It is written in f32, and read in f32, bf16 and f16.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/host_tensor.h"

namespace flowtrain {

/// The header of a file of these tensors. Their values must follow it end to end in the same order.
std::string safetensors_header(const std::vector<gpu::HostTensor>& tensors);
/// The header of a file of these tensors for `transformers`, with the mark that it asks of PyTorch's files in place of
/// flowtrain's. The values must follow it end to end in the same order.
std::string pytorch_safetensors_header(const std::vector<gpu::HostTensor>& tensors);

/// Reads a file's tensors, in the order of their names. Those that `skips` picks are left out, and may be of any type.
/// Its errors complete a sentence that begins with the file's name.
std::vector<gpu::HostTensor> parse_safetensors(std::string_view content,
                                               const std::function<bool(const std::string& name)>& skips = {});

}  // namespace flowtrain
