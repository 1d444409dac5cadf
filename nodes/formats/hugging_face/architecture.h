#pragma once

// The architectures of `transformers` that flowtrain imports and exports. Each is one file that gives an Architecture,
// and one line in architecture.cpp.

#include <map>
#include <span>

#include "nodes/formats/hugging_face/config_file.h"
#include "nodes/formats/hugging_face/tensors.h"

namespace flowtrain::hugging_face {

struct Architecture {
  std::string_view model_type;  ///< Its name in config.json.
  std::string_view title;       ///< Its name in messages.
  std::string_view trunk;       ///< The start of its tensors' names, which a model saved with no head leaves out.
  /// Refuses each setting of config.json that a ModelConfig cannot express.
  gpu::ModelConfig (*read_config)(const ConfigFile& config);
  /// Gives the settings of config.json that are this architecture's own.
  Json (*write_config)(const gpu::ModelConfig& config);
  /// Whether a model of its kind and of this shape can be exported as this architecture.
  bool (*expresses)(const gpu::ModelConfig& config);
  TensorMap (*map_tensors)(const gpu::ModelConfig& config);
  std::string_view gguf_name;     ///< Its name in llama.cpp, or empty if that lacks it.
  bool forces_tokenizer = false;  ///< `AutoTokenizer` splits text as this family does, whatever tokenizer.json says.
  bool translates = false;
};

/// An export takes the first of these that expresses its model.
std::span<const Architecture> architectures();

/// The architecture that the file's `model_type` names. Throws UsageError if there is none.
const Architecture& architecture_of(const ConfigFile& config);

/// What ends a refusal of a config.json: the advice to name a model of one of the architectures.
std::string name_a_known_model();

/// The number with the fewest digits that gives this float, as a job would have it.
double as_written(float value);

using gpu::most_layers;
using gpu::most_positions;
using gpu::most_width;

}  // namespace flowtrain::hugging_face
