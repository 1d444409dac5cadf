#include "nodes/formats/hugging_face/import.h"

#include <fmt/core.h>

#include <set>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/side.h"
#include "nodes/formats/hugging_face/architecture.h"
#include "nodes/store/safetensors.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using hugging_face::ConfigFile;

constexpr int64_t usual_length = 1024;  ///< For batches, where the model takes longer sequences.
constexpr const char* fetch_again = "Copy or download it again";

[[noreturn]] void fail(const Path& path, const std::string& cause, const char* way_out = fetch_again) {
  throw std::runtime_error(fmt::format("{} {}.\n  {}.", path.string(), cause, way_out));
}

Json read_object(const Path& file) {
  Json json = Json::parse(limits::read_json_text(file, limits::settings_bytes), nullptr, false);
  if (!json.is_object()) fail(file, "is cut short, or not JSON");
  return json;
}

ConfigFile config_in(const Path& folder) { return {folder / "config.json", read_object(folder / "config.json")}; }

VocabularyOptions find_vocabulary(const Path& folder) {
  using Kind = VocabularyOptions::Kind;
  for (size_t kind = 0; kind < own_vocabulary_files.size(); ++kind) {
    const Path file = folder / own_vocabulary_files[kind];
    if (std::filesystem::exists(file)) return {.kind = static_cast<Kind>(kind), .file = file};
  }
  // The name is also given to tiktoken's files, which are text. SentencePiece's begin with the tag of a piece.
  const Path pieces = folder / "tokenizer.model";
  if (std::filesystem::exists(pieces) && File(pieces, File::Mode::read).read(1) == "\n") return {.file = pieces};
  if (std::filesystem::exists(folder / "tokenizer.json")) return {.kind = Kind::bpe, .file = folder / "tokenizer.json"};
  throw UsageError(folder.string() +
                   " has no tokenizer.json.\n  Download it, or save the model's tokenizer there with save_pretrained.");
}

std::set<Path> find_weights(const Path& folder) {
  if (std::filesystem::exists(folder / "model.safetensors")) return {folder / "model.safetensors"};
  const Path index = folder / "model.safetensors.index.json";
  if (!std::filesystem::exists(index)) {
    throw UsageError(folder.string() +
                     " has no model.safetensors, whole or with an index of shards.\n  Download it, or convert other "
                     "weights with from_pretrained and save_pretrained.");
  }
  std::set<Path> shards;
  const Json places = read_object(index).value("weight_map", Json());
  if (!places.is_object() || places.empty()) fail(index, "has no weight_map");
  for (const Json& name : places) {
    if (!name.is_string() || Path(name.get<std::string>()).has_parent_path()) {
      fail(index, fmt::format("names {}, which is no file of its folder", name.dump()));
    }
    shards.insert(folder / name.get<std::string>());
  }
  for (const Path& shard : shards) {
    if (!std::filesystem::is_regular_file(shard)) fail(shard, "is missing, though the index names it");
  }
  return shards;
}

std::vector<gpu::HostTensor> read_weights(const Path& folder) {
  std::vector<gpu::HostTensor> tensors;
  for (const Path& file : find_weights(folder)) {
    const std::string content = read_file(file);
    try {
      std::ranges::move(parse_safetensors(content, hugging_face::is_derived_tensor), std::back_inserter(tensors));
    } catch (const std::runtime_error& error) {
      fail(file, error.what());
    }
  }
  return tensors;
}

}  // namespace

ModelInfo info_of_hugging_face(const Path& folder) {
  const ConfigFile config = config_in(folder);
  const hugging_face::Architecture& architecture = hugging_face::architecture_of(config);
  if (!config.get("quantization_config").is_null())
    config.refuse("quantization_config", "only weights in floating point");
  const gpu::ModelConfig model = architecture.read_config(config);
  if (const std::string fault = gpu::fault_of(model); !fault.empty())
    throw UsageError(fmt::format("{}: {}.\n  {}.", (folder / "config.json").string(), fault, fetch_again));
  const BatchOptions batch{
      .layout = BatchOptions::Layout::blocks, .tokens = 4096, .length = std::min(usual_length, model.length)};

  ModelInfo info{.folder = folder,
                 .format = ModelInfo::Format::hugging_face,
                 .spec = {model, batch},
                 .vocabularies = {find_vocabulary(folder)}};
  VocabularyOptions& vocabulary = info.vocabularies[0];
  vocabulary.size = config.count("vocab_size", 1 << 24);
  constexpr std::array kinds{R"("sentencepiece")", R"("word")", R"("char")", R"("bpe")"};
  info.vocabulary_keys = {{"vocab.kind", kinds[static_cast<size_t>(vocabulary.kind)]}};

  std::string files;
  for (const Path& file : find_weights(folder)) files += describe_file(file);
  info.weights_hash = to_hex(checksum(files));
  return info;
}

void load_hugging_face(SavedModel& model) {
  const VocabularyOptions& options = model.vocabulary_options.at(0);
  model.vocabularies = load_vocabularies(model.vocabulary_options);
  model.config.vocabulary = model.vocabularies.target().size();
  if (model.config.vocabulary != options.size) {
    fail(options.file,
         fmt::format("has {} with its end token, but vocab_size in config.json is {}",
                     counted(model.config.vocabulary, "token"), grouped(options.size)),
         "Put the tokenizer there that the model was trained with");
  }
  std::vector<gpu::HostTensor> theirs = read_weights(model.folder);
  const hugging_face::Architecture& architecture = hugging_face::architecture_of(config_in(model.folder));
  try {
    model.weights = hugging_face::import_tensors(model.config, architecture.map_tensors(model.config),
                                                 architecture.trunk, std::move(theirs));
  } catch (const std::runtime_error& error) {
    fail(model.folder, error.what(), "Check that config.json belongs to these weights, or download both again");
  }
}

}  // namespace flowtrain
