#include <fmt/core.h>

#include <cmath>

#include "gpu/sinusoids.h"
#include "nodes/common/errors.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/architecture.h"
#include "nodes/formats/hugging_face/import.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/store/safetensors.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Config = gpu::ModelConfig;

/// Throws UsageError, with the settings in the way, if no architecture expresses the model.
const hugging_face::Architecture& architecture_for(const Config& config) {
  if (config.kind != Config::Kind::transformer_lm) {
    throw UsageError(
        "model.kind: the huggingface format takes only a \"transformer-lm\".\n  Export a translation model with --to "
        "ctranslate2.");
  }
  for (const hugging_face::Architecture& architecture : hugging_face::architectures()) {
    if (architecture.expresses(config)) return architecture;
  }
  const bool rotary = config.positions == Config::Positions::rotary;
  const bool rms = config.norm_kind == Config::NormKind::rms;
  const bool swiglu = config.activation == gpu::Activation::swiglu;
  std::vector<std::string> settings;
  if (config.norm == Config::Norm::post) settings.emplace_back(R"(model.norm = "post")");
  if (rms != rotary) settings.push_back(fmt::format(R"(model.norm_kind = "{}")", rms ? "rms" : "layer"));
  if (swiglu != rotary) {
    const char* plain = config.activation == gpu::Activation::relu ? "relu" : "gelu";
    settings.push_back(fmt::format(R"(model.activation = "{}")", swiglu ? "swiglu" : plain));
  }
  if (config.kv_dim() != config.dim && !rotary) {
    settings.push_back(fmt::format("model.kv_heads = {}", config.kv_heads));
  }

  throw UsageError(fmt::format(
      "the huggingface format cannot express {}, in a model whose model.positions {} \"rotary\".\n  Both shapes have "
      "norm = \"pre\". Llama's has rotary positions, \"rms\" norms and \"swiglu\";\n  GPT-2's has none of the three, "
      "and "
      "no kv_heads. Train with one of these, or use `flowtrain generate`.",
      listed(settings), rotary ? "is" : "is not"));
}

/// Sinusoids become a learned table. They come with a scale on the input alone, which unties the embeddings.
void tabulate_positions(SavedModel& model) {
  Config& config = model.config;
  const auto embedding = std::ranges::find(model.weights, "embedding.weight", &gpu::HostTensor::name);
  if (embedding == model.weights.end()) throw std::runtime_error(model.folder.string() + " lacks embedding.weight.");
  gpu::HostTensor output{"output.weight", embedding->shape, embedding->values};
  for (float& value : embedding->values) value *= std::sqrt(static_cast<float>(config.dim));
  if (std::exchange(config.tie_embeddings, false)) model.weights.push_back(std::move(output));

  gpu::Sinusoids sinusoids;
  const auto* table = static_cast<const float*>(sinusoids.table(config.length, config.dim).data);
  model.weights.push_back(
      {"decoder.positions.weight", {config.length, config.dim}, {table, table + config.length * config.dim}});
  config.positions = Config::Positions::learned;
}

}  // namespace

Export export_hugging_face(SavedModel model) {
  const Config& config = model.config;
  const hugging_face::Architecture& architecture = architecture_for(config);
  if (config.positions == Config::Positions::sinusoidal) tabulate_positions(model);
  const Vocabulary& vocabulary = model.vocabularies.target();
  const VocabularyOptions& options = model.vocabulary_options.at(0);

  const int32_t end = vocabulary.end_token();
  Json settings = architecture.write_config(config);
  settings.update({{"model_type", std::string(architecture.model_type)},
                   {"vocab_size", config.vocabulary},
                   {"tie_word_embeddings", config.tie_embeddings},
                   {"torch_dtype", "float32"},
                   {"bos_token_id", end},
                   {"eos_token_id", end}});
  // Not in config.json, where it would keep the end token's embedding from training.
  const Json generation = {{"bos_token_id", end}, {"eos_token_id", end}, {"pad_token_id", end}};
  Export files{{"config.json", settings.dump(2) + "\n"},
               {"generation_config.json", generation.dump(2) + "\n"},
               {"tokenizer.json", tokenizer_json(vocabulary, options)},
               {"tokenizer_config.json", tokenizer_config_json(vocabulary, options, config.length)}};
  if (options.kind != VocabularyOptions::Kind::bpe) {
    files.push_back({own_vocabulary_files.at(static_cast<size_t>(options.kind)), vocabulary.file_content()});
  }
  std::vector<gpu::HostTensor> tensors =
      hugging_face::export_tensors(config, architecture.map_tensors(config), std::move(model.weights));
  std::string header = pytorch_safetensors_header(tensors);
  files.push_back({"model.safetensors", std::move(header), std::move(tensors)});
  return files;
}

}  // namespace flowtrain
