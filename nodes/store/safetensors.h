#pragma once

// These functions write and read the safetensors format, in f32, bf16 and f16, a piece of a tensor at a time.

#include <map>
#include <string>
#include <vector>

#include "gpu/host_tensor.h"
#include "nodes/common/io/file_system.h"

namespace flowtrain {

using Metadata = std::map<std::string, std::string>;

/// The metadata of a checkpoint's files, and that which `transformers` asks of PyTorch's.
inline const Metadata own_metadata{{"flowtrain_format", "1"}};
inline const Metadata pytorch_metadata{{"format", "pt"}};

/// The header of a file of these tensors. Their values must follow it end to end in the same order.
std::string safetensors_header(const std::vector<gpu::LazyTensor>& tensors, const Metadata& metadata = own_metadata);

/// Emits a tensor's values in its own type: f32, bf16 or f16. Throws if one is too large for that.
void emit_values(const gpu::LazyTensor& tensor, const Emit& emit);

/// A whole file of these tensors, each in its own type.
Content safetensors_content(std::vector<gpu::LazyTensor> tensors, Metadata metadata = own_metadata);

struct SafetensorsFile {
  std::vector<gpu::LazyTensor> tensors;  ///< In the order of their names. They keep the file open.
  Metadata metadata;
};

/// Picks the tensors to leave out, which may be of any type.
using SkipTensor = std::function<bool(const std::string& name)>;

/// Reads and checks a file's header. Its errors complete a sentence that begins with the file's name.
SafetensorsFile open_safetensors(const Path& path, const SkipTensor& skips = {});

/// Reads all of a file that is in memory, with the errors of `open_safetensors`.
std::vector<gpu::HostTensor> parse_safetensors(std::string_view content);

}  // namespace flowtrain
