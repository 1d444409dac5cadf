#include "nodes/formats/hugging_face/architecture.h"

#include <fmt/core.h>

#include <array>

namespace flowtrain::hugging_face {

Architecture gpt2();
Architecture llama();

std::span<const Architecture> architectures() {
  static const std::array all{gpt2(), llama()};
  return all;
}

const Architecture& architecture_of(const ConfigFile& config) {
  std::string types;
  for (const Architecture& architecture : architectures()) {
    if (config.get("model_type") == std::string(architecture.model_type)) return architecture;
    const char* separator = types.empty() ? "" : &architecture == &architectures().back() ? " and " : ", ";
    types += fmt::format("{}\"{}\"", separator, architecture.model_type);
  }
  config.refuse("model_type", types);
}

double as_written(float value) { return std::stod(fmt::format("{}", value)); }

}  // namespace flowtrain::hugging_face
