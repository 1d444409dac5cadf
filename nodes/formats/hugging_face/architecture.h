#pragma once

// The architectures of `transformers` that flowtrain imports and exports. Each is one file that gives an Architecture,
// and one entry in the list in architecture.cpp.

#include <map>
#include <span>

#include "nodes/formats/hugging_face/config_file.h"
#include "nodes/formats/hugging_face/tensors.h"

namespace flowtrain::hugging_face {

/// Values for the keys of `[model]`, by their dotted names within that table.
using Keys = std::map<std::string, Json>;

struct Architecture {
  std::string_view model_type;  ///< Its name in config.json.
  std::string_view title;       ///< Its name in messages.
  std::string_view trunk;       ///< The start of its tensors' names, which a model saved with no head leaves out.
  /// Refuses each setting of config.json that the keys of `[model]` cannot express.
  Keys (*read_config)(const ConfigFile& config);
  /// Gives the settings of config.json that are this architecture's own.
  Json (*write_config)(const gpu::ModelConfig& config);
  /// Whether a language model of this shape can be exported as this architecture.
  bool (*expresses)(const gpu::ModelConfig& config);
  TensorMap (*map_tensors)(const gpu::ModelConfig& config);
};

/// An export takes the first of these that expresses its model.
std::span<const Architecture> architectures();

/// The architecture that the file's `model_type` names. Throws UsageError if there is none.
const Architecture& architecture_of(const ConfigFile& config);

/// The number with the fewest digits that gives this float, as a job would have it.
double as_written(float value);

// The largest sizes that a config.json may give.
inline constexpr int64_t most_layers = 1024;
inline constexpr int64_t most_width = 1 << 20;
inline constexpr int64_t most_positions = 1 << 24;

}  // namespace flowtrain::hugging_face
