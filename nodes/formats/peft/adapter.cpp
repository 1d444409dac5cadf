#include "nodes/formats/peft/adapter.h"

#include <fmt/format.h>

#include <cmath>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/corpus/source/side.h"
#include "nodes/formats/export.h"
#include "nodes/formats/hugging_face/cache.h"
#include "nodes/formats/hugging_face/export.h"
#include "nodes/formats/peft/merge.h"
#include "nodes/store/safetensors.h"

namespace flowtrain {
namespace {

using hugging_face::Architecture;
using Json = nlohmann::json;

constexpr const char* adapter_file = "adapter_model.safetensors";
constexpr const char* base_hash_key = "flowtrain_base";

/// Whether a key of adapter_config.json is about something other than what the saved adapter computes.
bool is_incidental(const std::string& key) {
  static const std::set<std::string> keys{"auto_mapping",   "exclude_modules", "fan_in_fan_out",    "inference_mode",
                                          "megatron_core",  "peft_version",    "qalora_group_size", "revision",
                                          "target_modules", "task_type",       "eva_config"};
  return keys.contains(key);
}

/// The start of the names that peft gives the pair, before "lora_A.weight" and "lora_B.weight".
std::string peft_name(const hugging_face::TensorMap& map, const AdapterPlace& place) {
  const auto link = std::ranges::find(map.links(), place.matrix, &hugging_face::TensorMap::Link::name);
  auto part = link->parts.begin();
  for (int64_t row = 0; row < place.first_row; ++part) row += part->rows;
  return "base_model.model." + part->name.substr(0, part->name.rfind("weight"));
}

SafetensorsFile open_adapters(const Path& folder) {
  if (!std::filesystem::exists(folder / adapter_file))
    throw UsageError(fmt::format("{} has no {}.\n  Download it, or save the adapter again with save_pretrained.",
                                 folder.string(), adapter_file));
  try {
    return open_safetensors(folder / adapter_file);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("{} {}.\n  Copy or download it again.", (folder / adapter_file).string(), error.what()));
  }
}

/// The parts that the file has adapters for. peft's `target_modules` may be a pattern, so this goes by the tensors.
std::vector<std::string> targets_in(const SafetensorsFile& file, gpu::ModelConfig config,
                                    const Architecture& architecture) {
  std::vector<std::string> targets;
  const hugging_face::TensorMap map = architecture.map_tensors(config);
  for (const std::string_view part : gpu::LoraConfig::parts) {
    config.lora.targets = {config.adapts_qkv_whole() && (part == "k" || part == "v") ? "q" : std::string(part)};
    const auto is_there = [&](const AdapterPlace& place) {
      return std::ranges::count(file.tensors, peft_name(map, place) + "lora_A.weight", &gpu::LazyTensor::name) > 0;
    };
    if (std::ranges::any_of(adapters_of(config), is_there)) targets.emplace_back(part);
  }
  return targets;
}

}  // namespace

ModelInfo info_of_peft(const Path& folder, const Path& base) {
  const hugging_face::ConfigFile config(folder / "adapter_config.json",
                                        "Merge it with peft's merge_and_unload, and name the result");
  config.one_of("peft_type", {"LORA"});
  config.one_of("bias", {"none"});
  config.one_of("init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
  const Json named = config.get("base_model_name_or_path");
  if (base.empty() && !named.is_string()) config.refuse("base_model_name_or_path", "a folder or a model's name");
  Path place = base.empty() ? Path(named.get<std::string>()) : base;
  if (base.empty() && place.is_relative() && !std::filesystem::exists(place)) place = "hf:" + place.string();
  if (std::filesystem::exists((hugging_face::names_cached_model(place) ? hugging_face::find_in_cache(place) : place) /
                              "adapter_config.json"))
    config.refuse("base_model_name_or_path", "only a base that is no adapter");
  ModelInfo info = read_model_info(place);

  gpu::LoraConfig& lora = info.spec.model.lora;
  lora = {config.count("r", 4096), static_cast<float>(config.real("lora_alpha", 8)),
          static_cast<float>(config.real("lora_dropout", 0))};
  if (config.one_of("use_rslora", {false, true}) == true) lora.alpha *= std::sqrt(static_cast<float>(lora.rank));
  if (lora.dropout >= 1) config.refuse("lora_dropout", "a number below 1");
  config.refuse_unread(is_incidental);
  SafetensorsFile file = open_adapters(folder);
  lora.targets = targets_in(file, info.spec.model, hugging_face::architecture_for({.config = info.spec.model}, "peft"));
  if (lora.targets.empty())
    throw UsageError(
        fmt::format("{} has no adapter for any matrix of {}.\n  Name the model that it was trained on, with --base.",
                    folder.string(), place.string()));

  info.spec.base = {hugging_face::names_cached_model(place) ? place : info.folder, file.metadata[base_hash_key]};
  info.folder = folder;
  info.format = ModelInfo::Format::peft;
  info.job_file.clear();
  info.fingerprint.clear();
  info.weights_hash = to_hex(checksum(info.weights_hash + describe_file(folder / adapter_file)));
  return info;
}

void load_peft(const SavedModel& base, SavedModel& model) {
  model.vocabularies = base.vocabularies;
  model.weights = base.weights;
  model.config.vocabulary = base.config.vocabulary;
  model.config.source_vocabulary = base.config.source_vocabulary;
  const int64_t rank = model.config.lora.rank;
  const hugging_face::TensorMap map = hugging_face::architecture_for(model, "peft").map_tensors(model.config);
  std::vector<gpu::LazyTensor> theirs = open_adapters(model.folder).tensors;
  try {
    for (const AdapterPlace& place : adapters_of(model.config)) {
      const std::string name = peft_name(map, place);
      model.weights.emplace_back(gpu::find_tensor(theirs, name + "lora_A.weight", {rank, place.in})).name =
          place.name + "lora_a.weight";
      model.weights.emplace_back(gpu::find_tensor(theirs, name + "lora_B.weight", {place.rows, rank})).name =
          place.name + "lora_b.weight";
      std::erase_if(theirs, [&](const gpu::LazyTensor& tensor) {
        return tensor.name == name + "lora_A.weight" || tensor.name == name + "lora_B.weight";
      });
    }
    if (!theirs.empty()) throw std::runtime_error("the tensor " + theirs[0].name + " has no place there");
  } catch (const std::runtime_error& error) {
    throw UsageError(fmt::format(
        "{} does not fit the base {}: {}.\n  Name the model that it was trained on with --base, or merge it with peft.",
        model.folder.string(), model.spec.base.place, error.what()));
  }
}

Export export_peft(const SavedModel& model, gpu::DType type) {
  const gpu::LoraConfig& lora = model.config.lora;
  if (lora.rank == 0)
    throw UsageError(
        "the peft format holds adapters, and this model has none.\n  Train with [model.lora], or export with --to "
        "huggingface.");
  if (model.config.has_source() && model.vocabularies.conventions().origin_files.empty())
    throw UsageError(
        "the peft format needs a base that came from transformers.\n  Export with --to huggingface or --to marian, "
        "which merge the adapters.");
  const hugging_face::TensorMap map = hugging_face::architecture_for(model, "peft").map_tensors(model.config);
  std::vector<gpu::LazyTensor> tensors;
  std::set<std::string> modules;
  for (const AdapterPlace& place : adapters_of(model.config)) {
    const std::string name = peft_name(map, place);
    tensors.emplace_back(gpu::find_tensor(model.weights, place.name + "lora_a.weight", {lora.rank, place.in})).name =
        name + "lora_A.weight";
    tensors.emplace_back(gpu::find_tensor(model.weights, place.name + "lora_b.weight", {place.rows, lora.rank})).name =
        name + "lora_B.weight";
    // A module goes by its last two names, since GPT-2 has a `c_proj` in each sublayer.
    const std::string module = name.substr(0, name.size() - 1);
    const size_t dot = module.rfind('.');
    modules.insert(module.substr((module.ends_with("c_proj") ? module.rfind('.', dot - 1) : dot) + 1));
  }
  for (gpu::LazyTensor& tensor : tensors) tensor.type = type;

  const std::string& place = model.spec.base.place;
  const Json settings{{"peft_type", "LORA"},
                      {"task_type", model.config.has_source() ? "SEQ_2_SEQ_LM" : "CAUSAL_LM"},
                      {"base_model_name_or_path",
                       hugging_face::names_cached_model(place) ? place.substr(3, place.find('@') - 3) : place},
                      {"r", lora.rank},
                      {"lora_alpha", lora.alpha == std::floor(lora.alpha) ? Json(std::llround(lora.alpha))
                                                                          : Json(hugging_face::as_written(lora.alpha))},
                      {"lora_dropout", hugging_face::as_written(lora.dropout)},
                      {"target_modules", modules},
                      {"fan_in_fan_out", std::ranges::any_of(map.links(), &hugging_face::TensorMap::Link::transposed)},
                      {"bias", "none"},
                      {"inference_mode", true}};
  Export files{{"adapter_config.json", settings.dump(2) + "\n"}};
  for (auto& [name, content] : hugging_face::files_for_tokens(model)) files.push_back({name, std::move(content)});
  Metadata metadata = pytorch_metadata;
  metadata[base_hash_key] = model.spec.base.hash.empty() ? hash_of(model.weights) : model.spec.base.hash;
  files.push_back({adapter_file, "", safetensors_content(std::move(tensors), metadata)});
  return files;
}

}  // namespace flowtrain
