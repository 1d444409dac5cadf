#include <fmt/core.h>

#include <cmath>

#include "gpu/sinusoids.h"
#include "nodes/common/errors.h"
#include "nodes/common/json.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/architecture.h"
#include "nodes/formats/hugging_face/export.h"
#include "nodes/formats/hugging_face/import.h"
#include "nodes/formats/hugging_face/origin_files.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/formats/hugging_face/translation_export.h"
#include "nodes/formats/peft/merge.h"
#include "nodes/store/safetensors.h"

namespace flowtrain {
namespace hugging_face {
namespace {

/// The config.json that the model came with, or an empty object.
Json origin_config(const SavedModel& model) {
  if (!model.vocabularies.complete()) return Json::object();
  const auto& files = model.vocabularies.conventions().origin_files;
  return files.contains("config.json") ? Json::parse(files.at("config.json")) : Json::object();
}

/// Sinusoids become a learned table. They come with a scale on the input alone, which unties the embeddings.
void tabulate_positions(SavedModel& model) {
  gpu::ModelConfig& config = model.config;
  const auto embedding = std::ranges::find(model.weights, "embedding.weight", &gpu::LazyTensor::name);
  if (embedding == model.weights.end()) throw std::runtime_error(model.folder.string() + " lacks embedding.weight.");
  gpu::LazyTensor output = *embedding;
  output.name = "output.weight";
  embedding->read = [plain = output.read, scale = config.scale_embeddings
                                                      ? std::sqrt(static_cast<float>(config.dim))
                                                      : 1.0F](int64_t first, std::span<float> values) {
    plain(first, values);
    for (float& value : values) value *= scale;
  };
  if (std::exchange(config.tie_embeddings, false)) model.weights.push_back(std::move(output));

  gpu::Sinusoids sinusoids;
  const auto* table = static_cast<const float*>(sinusoids.table(config.length, config.dim, config.sinusoids).data);
  model.weights.push_back(gpu::lazy(
      {"decoder.positions.weight", {config.length, config.dim}, {table, table + config.length * config.dim}}));
  config.positions = gpu::ModelConfig::Positions::learned;
}

/// The settings that follow from the model's shape.
Json shape_settings(const Architecture& architecture, const gpu::ModelConfig& config) {
  Json settings = architecture.write_config(config);
  settings.update({{"model_type", std::string(architecture.model_type)},
                   {"vocab_size", config.source_vocabulary != 0 ? config.source_vocabulary : config.vocabulary},
                   {"tie_word_embeddings", config.tie_embeddings}});
  return settings;
}

/// The origin's config.json with only what the job has changed of it, or else a new one.
Json config_json(const SavedModel& model, const Architecture& architecture, gpu::DType type) {
  const Json now = shape_settings(architecture, model.config);
  Json config = origin_config(model);
  if (config.value("model_type", Json()) != now["model_type"]) {
    config = now;
    config["eos_token_id"] = model.vocabularies.target().end_token();
    config["bos_token_id"] = model.vocabularies.start_token() >= 0 ? Json(model.vocabularies.start_token()) : Json();
  } else {
    gpu::ModelConfig read = architecture.read_config({"config.json", config, name_a_known_model()});
    read.vocabulary = config.value("vocab_size", int64_t{0});
    if (model.config.source_vocabulary != 0) {
      read.source_vocabulary = read.vocabulary;
      read.vocabulary = model.config.vocabulary;
    }
    const Json before = shape_settings(architecture, read);
    const auto differs = [&](const std::string& key) { return before.value(key, Json()) != now.value(key, Json()); };
    const bool turns_otherwise = differs("rope_theta") || differs("rope_scaling");
    for (const char* key : {"rope_parameters", "rope_scaling"}) {
      if (turns_otherwise) config.erase(key);
    }
    for (const auto& [key, value] : now.items()) {
      if (differs(key) || key == "architectures" || (turns_otherwise && key.starts_with("rope_"))) config[key] = value;
    }
  }
  const char* name = type == gpu::DType::f32 ? "float32" : type == gpu::DType::bf16 ? "bfloat16" : "float16";
  if (config.contains("dtype")) config["dtype"] = name;
  if (config.contains("torch_dtype") || !config.contains("dtype")) config["torch_dtype"] = name;
  return config;
}

}  // namespace

const Architecture& architecture_for(const SavedModel& model, const char* format) {
  const gpu::ModelConfig& config = model.config;
  if (config.recurrent() || (config.has_source() && format == std::string_view("gguf"))) {
    throw UsageError(
        fmt::format("model.kind: the {} format takes only a \"transformer-lm\".\n  Export a translation model with "
                    "--to ctranslate2.",
                    format));
  }
  const Json type = origin_config(model).value("model_type", Json());
  for (const Architecture& architecture : architectures()) {
    if (type == std::string(architecture.model_type)) return architecture;
  }
  for (const Architecture& architecture : architectures()) {
    const bool suits = architecture.translates
                           ? config.has_source()
                           : !config.has_source() && !config.output_bias && config.activation != gpu::Activation::swish;
    if (suits && architecture.expresses(config)) return architecture;
  }
  if (config.has_source()) refuse_translation_shape(config);
  const bool rotary = config.positions == gpu::ModelConfig::Positions::rotary;
  const bool rms = config.norm_kind == gpu::ModelConfig::NormKind::rms;
  const bool swiglu = config.activation == gpu::Activation::swiglu;
  std::vector<std::string> settings;
  if (config.norm == gpu::ModelConfig::Norm::post) settings.emplace_back(R"(model.norm = "post")");
  if (rms != rotary) settings.push_back(fmt::format(R"(model.norm_kind = "{}")", rms ? "rms" : "layer"));
  if (swiglu != rotary || config.activation == gpu::Activation::swish)
    settings.push_back(
        fmt::format(R"(model.activation = "{}")", gpu::activation_names.at(static_cast<size_t>(config.activation))));
  if (config.output_bias) settings.emplace_back("model.output_bias");
  if (config.kv_dim() != config.dim && !rotary) {
    settings.push_back(fmt::format("model.kv_heads = {}", config.kv_heads));
  }

  if (config.q_dim() != config.dim) settings.push_back(fmt::format("model.head_dim = {}", config.head_dim()));
  if (config.qk_norm) settings.emplace_back("model.qk_norm");
  if (config.qkv_bias) settings.emplace_back("model.qkv_bias");
  if (config.window != 0) settings.emplace_back("model.sliding_window");
  throw UsageError(
      fmt::format("the {} format cannot express {}, in a model whose model.positions {} \"rotary\".\n  Every shape has "
                  "norm = \"pre\". "
                  "Llama's, Mistral's and Qwen's have rotary positions, \"rms\" norms and \"swiglu\";\n  GPT-2's has "
                  "none of the three, "
                  "and no kv_heads. Train with one of these, or use `flowtrain generate`.",
                  format, listed(settings), rotary ? "is" : "is not"));
}

void make_plain(SavedModel& model) {
  merge_adapters(model);
  if (model.config.positions == gpu::ModelConfig::Positions::sinusoidal) tabulate_positions(model);
}

std::map<std::string, std::string> files_for_tokens(const SavedModel& model) {
  const Vocabulary& vocabulary = model.vocabularies.target();
  const VocabularyOptions& options = model.vocabulary_options.at(0);
  std::map<std::string, std::string> files = model.vocabularies.conventions().origin_files;
  if (model.config.has_source()) {
    list_new_symbols(model, files);
    files.erase("config.json");
    return files;
  }
  if (files.empty()) {
    const int32_t end = vocabulary.end_token();
    // The padding is not in config.json, where it would keep the end token's embedding from training.
    const Json generation = {{"bos_token_id", end}, {"eos_token_id", end}, {"pad_token_id", end}};
    files = {{"generation_config.json", generation.dump(2) + "\n"},
             {"tokenizer.json", tokenizer_json(vocabulary, options)},
             {"tokenizer_config.json", tokenizer_config_json(vocabulary, options, model.config.length)}};
  }
  if (options.kind != VocabularyOptions::Kind::bpe && !files.contains("tokenizer.model"))
    files[own_vocabulary_files.at(static_cast<size_t>(options.kind))] = vocabulary.file_content();
  update_token_files(model, files);
  files.erase("config.json");
  return files;
}

}  // namespace hugging_face

Export export_hugging_face(SavedModel model, gpu::DType type) {
  const hugging_face::Architecture& architecture = hugging_face::architecture_for(model, "huggingface");
  if (architecture.forces_tokenizer && model.vocabularies.conventions().origin_files.empty())
    log::warning(
        fmt::format("AutoTokenizer splits the text of every {0} model as {0} does, which may give other ids than this "
                    "vocabulary. Load it with PreTrainedTokenizerFast.from_pretrained instead.",
                    architecture.title));
  const bool is_own_translator = architecture.translates && model.vocabularies.conventions().origin_files.empty();
  architecture.translates ? merge_adapters(model) : hugging_face::make_plain(model);
  hugging_face::TokenFiles tokens = is_own_translator ? hugging_face::make_opus_mt(model)
                                                      : hugging_face::TokenFiles{hugging_face::files_for_tokens(model)};
  hugging_face::Json config = hugging_face::config_json(model, architecture, type);
  config.update(tokens.settings);
  Export files{{"config.json", config.dump(2) + "\n"}};
  for (auto& [name, content] : tokens.files) files.push_back({name, std::move(content)});
  std::vector<gpu::LazyTensor> tensors =
      hugging_face::export_tensors(model.config, architecture.map_tensors(model.config), std::move(model.weights));
  if (architecture.translates) hugging_face::finish_translation_tensors(model.config, tensors);
  for (gpu::LazyTensor& tensor : tensors) tensor.type = type;
  files.push_back({"model.safetensors", "", safetensors_content(std::move(tensors), pytorch_metadata)});
  return files;
}

}  // namespace flowtrain
