#include "nodes/formats/elmo/files.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/side.h"
#include "nodes/formats/elmo/hdf5.h"
#include "nodes/formats/export.h"
#include "nodes/store/safetensors.h"
#include "nodes/vocabulary/listed_vocabulary.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Shape = std::vector<int64_t>;

constexpr const char* softmax_file = "softmax.safetensors";

/// The file with the first of these names; or else the only one whose name holds `part` and has that ending.
Path find_file(const Path& folder, std::initializer_list<const char*> names, std::string_view part,
               std::string_view ending) {
  for (const char* name : names) {
    if (std::filesystem::is_regular_file(folder / name)) return folder / name;
  }
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.find(part) != std::string::npos && name.ends_with(ending)) found.push_back(name);
  }
  if (found.size() <= 1) return found.empty() ? Path() : folder / found[0];
  throw UsageError(fmt::format("{} has the files of several models: {}.\n  Rename the one that is meant to {}.",
                               folder.string(), listed(found), *names.begin()));
}

Path options_file(const Path& folder) { return find_file(folder, {"options.json"}, "", "options.json"); }
Path weights_file(const Path& folder) { return find_file(folder, {"weights.hdf5", "model.hdf5"}, "weights", ".hdf5"); }

/// Calls `visit(place, field, absent)` with each field of the config and its place in options.json. `absent` is the
/// value of an option that the file lacks, or null if the file must have it.
template <class Visit>
void for_each_option(gpu::ModelConfig& config, const Visit& visit) {
  visit("/lstm/n_layers", config.layers, 1);
  visit("/lstm/dim", config.dim, nullptr);
  visit("/lstm/projection_dim", config.projection_dim, nullptr);
  visit("/lstm/cell_clip", config.cell_clip, 0);
  visit("/lstm/proj_clip", config.projection_clip, 0);
  visit("/lstm/use_skip_connections", config.skip_connections, false);
  visit("/char_cnn/embedding/dim", config.spelling.dim, nullptr);
  visit("/char_cnn/n_highway", config.spelling.highways, 0);
  visit("/char_cnn/max_characters_per_token", config.spelling.word_length, nullptr);
  visit("/dropout", config.dropout, 0.1);
}

/// One of their tensors. Unless it is `same`, it is our matrices transposed, one under the other.
struct Counterpart {
  std::string name;
  Shape shape;
  std::vector<std::string> ours;
  bool same = false;
};

std::vector<Counterpart> counterparts(const gpu::ModelConfig& config) {
  const gpu::SpellingConfig& spelling = config.spelling;
  std::vector<Counterpart> all{
      {"char_embed", {gpu::SpellingConfig::characters, spelling.dim}, {"characters.weight"}, true}};
  const auto add_linear = [&](const std::string& group, const std::string& name, const std::string& ours,
                              const Shape& shape) {
    all.push_back({fmt::format("{}/W_{}", group, name), shape, {ours + ".weight"}});
    all.push_back({fmt::format("{}/b_{}", group, name), {shape.back()}, {ours + ".bias"}, true});
  };
  for (size_t index = 0; index < spelling.filters.size(); ++index) {
    const auto [width, count] = spelling.filters[index];
    add_linear("CNN", fmt::format("cnn_{}", index), fmt::format("filters.{}", index), {1, width, spelling.dim, count});
  }
  const int64_t channels = spelling.channels();
  const int64_t output = config.output_dim();
  for (int64_t index = 0; index < spelling.highways; ++index) {
    // What they call the carry opens the way for the transformed input.
    add_linear(fmt::format("CNN_high_{}", index), "carry", fmt::format("highways.{}.gate", index),
               {channels, channels});
    add_linear(fmt::format("CNN_high_{}", index), "transform", fmt::format("highways.{}.transform", index),
               {channels, channels});
  }
  if (channels != output) add_linear("CNN_proj", "proj", "projection", {channels, output});
  for (const int direction : {0, 1}) {
    for (int64_t layer = 0; layer < config.layers; ++layer) {
      const std::string theirs = fmt::format("RNN_{}/RNN/MultiRNNCell/Cell{}/LSTMCell/", direction, layer);
      const std::string ours = fmt::format("{}.layers.{}.", direction == 0 ? "forward" : "backward", layer);
      all.push_back({theirs + "W_0", {2 * output, 4 * config.dim}, {ours + "input.weight", ours + "recurrent.weight"}});
      all.push_back({theirs + "B", {4 * config.dim}, {ours + "input.bias"}, true});
      if (config.projection_dim != 0)
        all.push_back({theirs + "W_P_0", {config.dim, output}, {ours + "projection.weight"}});
    }
  }
  return all;
}

/// Appends the transpose of a matrix with so many rows.
void append_transposed(std::span<const float> matrix, int64_t rows, std::vector<float>& to) {
  const int64_t cols = std::ssize(matrix) / rows;
  for (int64_t col = 0; col < cols; ++col) {
    for (int64_t row = 0; row < rows; ++row) to.push_back(matrix[row * cols + col]);
  }
}

std::vector<gpu::HostTensor> read_weights(const Path& path, const gpu::ModelConfig& config) {
  const Hdf5File file = Hdf5File::open(path);
  std::vector<gpu::HostTensor> weights;
  for (const Counterpart& counterpart : counterparts(config)) {
    gpu::HostTensor theirs = file.read(counterpart.name, counterpart.shape);
    if (counterpart.same) {
      weights.push_back({counterpart.ours[0], theirs.shape, std::move(theirs.values)});
      continue;
    }
    const int64_t size = std::ssize(theirs.values) / std::ssize(counterpart.ours);
    const int64_t outputs = theirs.shape.back();
    for (size_t part = 0; part < counterpart.ours.size(); ++part) {
      weights.push_back({counterpart.ours[part], {outputs, size / outputs}});
      append_transposed(std::span(theirs.values).subspan(part * size, size), size / outputs, weights.back().values);
    }
  }
  return weights;
}

void read_softmax(const Path& path, SavedModel& model) {
  const std::vector<gpu::LazyTensor> tensors = open_safetensors(path).tensors;
  try {
    model.weights.push_back(
        gpu::find_tensor(tensors, "output.weight", {model.config.vocabulary, model.config.output_dim()}));
    model.weights.push_back(gpu::find_tensor(tensors, "output.bias", {model.config.vocabulary}));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("does not fit the vocabulary: ") + error.what());
  }
}

Json options_of(const SavedModel& model) {
  gpu::ModelConfig config = model.config;
  config.projection_dim = config.output_dim();
  Json options{{"bidirectional", true}};
  for_each_option(config, [&](const char* place, const auto& field, const Json& /*absent*/) {
    options[Json::json_pointer(place)] = Json::parse(fmt::format("{}", field));
  });
  for (const char* clip : {"cell_clip", "proj_clip"}) {
    if (options["lstm"][clip] == 0) options["lstm"][clip] = nullptr;
  }
  options["char_cnn"]["activation"] = config.spelling.tanh ? "tanh" : "relu";
  for (const auto& [width, count] : config.spelling.filters) options["char_cnn"]["filters"].push_back({width, count});
  options["char_cnn"]["n_characters"] = gpu::SpellingConfig::characters + 1;  // Inference has one more, for a mask.
  if (!model.vocabulary_options.empty()) options["n_tokens_vocab"] = config.vocabulary;
  return options;
}

}  // namespace

bool has_elmo_files(const Path& folder) { return !options_file(folder).empty() || !weights_file(folder).empty(); }

ModelInfo info_of_elmo(const Path& folder) {
  const Path file = options_file(folder);
  const Path weights = weights_file(folder);
  if (file.empty() || weights.empty()) {
    throw UsageError(fmt::format("{} has no {}.\n  ELMo's files are options.json and weights.hdf5.", folder.string(),
                                 file.empty() ? "options.json" : "weights.hdf5"));
  }
  const Json options = Json::parse(limits::read_json_text(file, limits::settings_bytes), nullptr, false);
  if (!options.is_object()) throw std::runtime_error(file.string() + " is cut short, or not JSON.\n  Copy it again.");
  const auto refuse = [&](const std::string& cause) {
    return UsageError(
        fmt::format("{}: {}.\n  Name an ELMo that reads characters, in both directions.", file.string(), cause));
  };
  if (options.value("bidirectional", Json(true)) != true) throw refuse("bidirectional is not true");

  ModelInfo info{
      .folder = folder, .format = ModelInfo::Format::elmo, .weights_hash = to_hex(checksum(describe_file(weights)))};
  info.spec.batch.tokens = 4096;
  gpu::ModelConfig& config = info.spec.model;
  config = {.kind = gpu::ModelConfig::Kind::elmo, .tie_embeddings = false, .negatives = -1};
  const auto read = [&]<class Field>(const char* pointer, Field& field, const Json& absent) {
    const Json::json_pointer place(pointer);
    const Json& value = options.contains(place) && !options.at(place).is_null() ? options.at(place) : absent;
    std::string name = pointer + 1;
    std::ranges::replace(name, '/', '.');
    if (value.is_null()) throw refuse(name + " is missing");
    try {
      field = value.get<Field>();
    } catch (const Json::exception&) {
      throw refuse(fmt::format("{} cannot be {:.80}", name, value.dump()));
    }
  };
  for_each_option(config, read);
  std::vector<std::array<int64_t, 2>> filters;
  std::string activation;
  read("/char_cnn/filters", filters, nullptr);
  read("/char_cnn/activation", activation, nullptr);
  if (activation != "relu" && activation != "tanh") throw refuse("char_cnn.activation is neither relu nor tanh");
  config.spelling.tanh = activation == "tanh";
  for (const auto& [width, count] : filters) config.spelling.filters.push_back({width, count});
  if (const std::string fault = gpu::fault_of(config); !fault.empty()) throw refuse(fault);
  if (config.projection_dim == config.dim) config.projection_dim = 0;
  if (const Path vocabulary = find_file(folder, {"vocab.txt"}, "vocab", ".txt"); !vocabulary.empty()) {
    info.vocabularies.push_back({.kind = VocabularyOptions::Kind::word, .file = vocabulary, .elmo = true});
    info.vocabulary_keys["vocab.kind"] = R"("word")";
  }
  return info;
}

void load_elmo(SavedModel& model) {
  const bool has_vocabulary = !model.vocabulary_options.empty();
  model.vocabularies = has_vocabulary ? load_vocabularies(model.vocabulary_options)
                                      : Vocabularies({make_listed(VocabularyOptions::Kind::word, {}, true)});
  model.config.vocabulary = model.vocabularies.target().size();
  model.has_softmax = has_vocabulary && std::filesystem::exists(model.folder / softmax_file);
  Path file = weights_file(model.folder);
  try {
    for (gpu::HostTensor& tensor : read_weights(file, model.config))
      model.weights.push_back(gpu::lazy(std::move(tensor)));
    file = model.folder / softmax_file;
    if (model.has_softmax) read_softmax(file, model);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("{} {}.\n  Check that the folder's files belong to one model, or copy them again.", file.string(),
                    error.what()));
  }
}

Export export_elmo(const SavedModel& model) {
  if (model.config.kind != gpu::ModelConfig::Kind::elmo)
    throw UsageError(
        "model.kind: the elmo format takes only an \"elmo\".\n  Export a Transformer with --to huggingface or --to "
        "ctranslate2.");
  const auto ours = [&](const std::string& name) -> const gpu::LazyTensor& {
    return *std::ranges::find(model.weights, name, &gpu::LazyTensor::name);
  };
  Export files{{"options.json", options_of(model).dump(2) + "\n"}};
  if (!model.vocabulary_options.empty()) {
    const Vocabulary& vocabulary = model.vocabularies.target();
    std::string& lines = files.emplace_back(ExportedFile{"vocab.txt"}).content;
    for (int32_t id = 0; id < vocabulary.size(); ++id)
      lines += (id == vocabulary.end_token() ? "</S>" : vocabulary.decode({&id, 1})) + '\n';
  }
  if (model.has_softmax) {
    files.push_back({softmax_file, "", safetensors_content({ours("output.weight"), ours("output.bias")})});
  }
  const Hdf5File file = Hdf5File::in_memory();
  for (const Counterpart& counterpart : counterparts(model.config)) {
    gpu::HostTensor theirs{counterpart.name, counterpart.shape};
    for (const std::string& name : counterpart.ours)
      append_transposed(ours(name).load().values, counterpart.same ? 1 : theirs.shape.back(), theirs.values);
    file.write(theirs);
  }
  files.push_back({"weights.hdf5", file.image()});
  return files;
}

}  // namespace flowtrain
