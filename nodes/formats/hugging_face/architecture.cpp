#include "nodes/formats/hugging_face/architecture.h"

#include <fmt/core.h>

#include <array>

namespace flowtrain::hugging_face {

/// Names, for each architecture, the function that its file defines.
#define FLOWTRAIN_ARCHITECTURES(ONE) ONE(gpt2) ONE(llama) ONE(mistral) ONE(qwen2) ONE(qwen3) ONE(opus_mt) ONE(m2m_100)

#define FLOWTRAIN_DECLARE(function) Architecture function();
FLOWTRAIN_ARCHITECTURES(FLOWTRAIN_DECLARE)
#undef FLOWTRAIN_DECLARE

std::span<const Architecture> architectures() {
#define FLOWTRAIN_CALL(function) function(),
  static const std::array all{FLOWTRAIN_ARCHITECTURES(FLOWTRAIN_CALL)};
#undef FLOWTRAIN_CALL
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

std::string name_a_known_model() {
  std::string titles;
  for (const Architecture& architecture : architectures()) {
    const char* separator = titles.empty() ? "" : &architecture == &architectures().back() ? " or " : ", ";
    titles += fmt::format("{}{}'s", separator, architecture.title);
  }
  return fmt::format("Name a model of {} shape", titles);
}

double as_written(float value) { return std::stod(fmt::format("{}", value)); }

}  // namespace flowtrain::hugging_face
