#include "nodes/formats/hugging_face/import.h"

#include <fmt/core.h>

#include <set>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/side.h"
#include "nodes/formats/hugging_face/tensors.h"
#include "nodes/store/safetensors.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Keys = std::map<std::string, Json>;  ///< Of `[model]`.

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

/// config.json, or a table in it. A key that is null counts as absent.
class Config {
 public:
  explicit Config(const Path& file) : Config(file, read_object(file), "") {}

  Json get(const char* key, const Json& fallback = {}) const {
    return json_.contains(key) && !json_[key].is_null() ? json_[key] : fallback;
  }

  Config table(const char* key) const {
    if (!get(key, Json::object()).is_object()) refuse(key, "a table");
    return {file_, get(key, Json::object()), prefix_ + key + "."};
  }

  int64_t count(const char* key, int64_t most, const Json& fallback = {}) const {
    const Json value = get(key, fallback);
    if (!value.is_number_integer() || value < 1 || value > most)
      refuse(key, "a whole number from 1 to " + grouped(most));
    return value;
  }

  double real(const char* key, const Json& fallback = {}) const {
    if (!get(key, fallback).is_number() || get(key, fallback) < 0) refuse(key, "a number from 0 up");
    return get(key, fallback);
  }

  /// The first is the default.
  Json one_of(const char* key, const std::vector<Json>& values) const {
    std::vector<std::string> names;
    for (const Json& value : values) {
      if (get(key, values[0]) == value) return value;
      names.push_back(value.dump());
    }
    refuse(key, (values.size() > 1 ? "one of " : "only ") + listed(names));
  }

  [[noreturn]] void refuse(const char* key, const std::string& supported) const {
    const Json value = get(key);
    throw UsageError(
        fmt::format("{}: {}{} is {}, and flowtrain supports {}.\n  Name a model of GPT-2's or Llama's shape.",
                    file_.string(), prefix_, key,
                    value.is_null()     ? "missing"
                    : value.is_object() ? "set"
                                        : value.dump(),
                    supported));
  }

 private:
  Config(Path file, Json json, std::string prefix)
      : file_(std::move(file)), json_(std::move(json)), prefix_(std::move(prefix)) {}

  Path file_;
  Json json_;
  std::string prefix_;
};

constexpr int64_t most_layers = 1024;
constexpr int64_t most_width = 1 << 20;
constexpr int64_t most_positions = 1 << 24;

Keys gpt2_keys(const Config& config) {
  config.one_of("scale_attn_weights", {true});
  config.one_of("scale_attn_by_inverse_layer_idx", {false});
  config.one_of("add_cross_attention", {false});
  const int64_t dim = config.count("n_embd", most_width);
  if (dim % config.count("n_head", most_width) != 0) config.refuse("n_head", "only a divisor of n_embd");
  const Json activation = config.one_of("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast", "relu"});
  return {{"layers", config.count("n_layer", most_layers)},
          {"dim", dim},
          {"heads", config.get("n_head")},
          {"ffn", config.count("n_inner", 4 * most_width, 4 * dim)},
          {"activation", activation == "relu" ? "relu" : "gelu"},
          {"positions", "learned"},
          {"length", config.count("n_positions", most_positions, 1024)},
          {"norm_epsilon", config.real("layer_norm_epsilon", 1e-5)},
          {"dropout", config.real("resid_pdrop", 0.1)},
          {"attention_dropout", config.real("attn_pdrop", 0.1)},
          {"tie_embeddings", config.one_of("tie_word_embeddings", {true, false})}};
}

/// `transformers` 5 has in `rope_parameters` what earlier versions have in `rope_theta` and `rope_scaling`.
void add_rotary_keys(const Config& config, Keys& keys) {
  const Config rope = config.table(config.get("rope_scaling").is_null() ? "rope_parameters" : "rope_scaling");
  for (const Config* table : {&config, &rope}) table->one_of("partial_rotary_factor", {1});
  config.one_of("rope_interleaved", {false});
  keys["rotary_base"] = rope.real("rope_theta", config.real("rope_theta", 10000));
  if (rope.one_of(rope.get("rope_type").is_null() ? "type" : "rope_type", {"default", "llama3"}) == "default") return;
  for (const char* key : {"factor", "low_freq_factor", "high_freq_factor"}) {
    keys[std::string("rotary_scaling.") + key] = rope.real(key);
  }
  keys["rotary_scaling.original_length"] = rope.count("original_max_position_embeddings", most_positions);
}

Keys llama_keys(const Config& config) {
  config.one_of("hidden_act", {"silu", "swish"});
  const int64_t dim = config.count("hidden_size", most_width);
  const int64_t heads = config.count("num_attention_heads", most_width);
  const int64_t kv_heads = config.count("num_key_value_heads", most_width, heads);
  if (dim % (2 * heads) != 0) config.refuse("num_attention_heads", "only a divisor of half of hidden_size");
  if (heads % kv_heads != 0) config.refuse("num_key_value_heads", "only a divisor of num_attention_heads");
  if (config.get("head_dim", dim / heads) != dim / heads) {
    config.refuse("head_dim", "only hidden_size / num_attention_heads");
  }
  const Json bias = config.one_of("attention_bias", {false, true});
  if (config.get("mlp_bias", false) != bias) config.refuse("mlp_bias", "only the same as attention_bias");
  Keys keys{{"layers", config.count("num_hidden_layers", most_layers)},
            {"dim", dim},
            {"heads", heads},
            {"kv_heads", kv_heads},
            {"ffn", config.count("intermediate_size", 4 * most_width)},
            {"activation", "swiglu"},
            {"bias", bias},
            {"positions", "rotary"},
            {"length", config.count("max_position_embeddings", most_positions, 2048)},
            {"norm_kind", "rms"},
            {"norm_epsilon", config.real("rms_norm_eps", 1e-6)},
            {"dropout", 0},
            {"attention_dropout", config.real("attention_dropout", 0)},
            {"tie_embeddings", config.one_of("tie_word_embeddings", {false, true})}};
  add_rotary_keys(config, keys);
  return keys;
}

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
      std::ranges::move(parse_safetensors(content, is_derived_tensor), std::back_inserter(tensors));
    } catch (const std::runtime_error& error) {
      fail(file, error.what());
    }
  }
  return tensors;
}

}  // namespace

ModelInfo info_of_hugging_face(const Path& folder) {
  const Config config(folder / "config.json");
  const Json type = config.get("model_type");
  if (type != "gpt2" && type != "llama") config.refuse("model_type", R"("gpt2" and "llama")");
  if (!config.get("quantization_config").is_null())
    config.refuse("quantization_config", "only weights in floating point");
  const Keys keys = type == "gpt2" ? gpt2_keys(config) : llama_keys(config);

  ModelInfo info{
      .folder = folder, .format = ModelInfo::Format::hugging_face, .vocabularies = {find_vocabulary(folder)}};
  VocabularyOptions& vocabulary = info.vocabularies[0];
  vocabulary.size = config.count("vocab_size", 1 << 24);
  constexpr std::array kinds{R"("sentencepiece")", R"("word")", R"("char")", R"("bpe")"};
  info.keys = {{"model.kind", R"("transformer-lm")"},
               {"vocab.kind", kinds[static_cast<size_t>(vocabulary.kind)]},
               {"batch.layout", R"("blocks")"},
               {"batch.length", std::to_string(std::min<int64_t>(usual_length, keys.at("length")))}};
  for (const auto& [key, value] : keys) info.keys["model." + key] = value.dump();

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
  try {
    model.weights = from_hugging_face(model.config, std::move(theirs));
  } catch (const std::runtime_error& error) {
    fail(model.folder, error.what(), "Check that config.json belongs to these weights, or download both again");
  }
}

}  // namespace flowtrain
