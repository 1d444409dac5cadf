#pragma once

// The safetensors format. It is written in f32, and read in f32, bf16 and f16.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/host_tensor.h"

namespace flowtrain {

/// What comes before the tensors' values, which follow end to end in the same order.
std::string safetensors_header(const std::vector<gpu::HostTensor>& tensors);
/// The same, with the mark that `transformers` asks of PyTorch's files in place of ours.
std::string pytorch_safetensors_header(const std::vector<gpu::HostTensor>& tensors);

/// In the order of their names. Those that `skips` picks may be of any type. Its errors complete a sentence that begins
/// with the file's name.
std::vector<gpu::HostTensor> parse_safetensors(std::string_view content,
                                               const std::function<bool(const std::string& name)>& skips = {});

}  // namespace flowtrain
