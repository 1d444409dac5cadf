// CTranslate2's model.bin in format 6, with revision 7 of its TransformerSpec.

#include <fmt/core.h>

#include "gpu/sinusoids.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/json.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/vocabulary/bpe/tokenizer_json.h"
#include "nodes/vocabulary/mapped/files.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using Config = gpu::ModelConfig;

const std::string end_name = "</s>";
const std::string unknown_name = "<unk>";
/// CTranslate2 cuts a source at 1,024 tokens by default.
constexpr int64_t least_sinusoids = 1024;

template <class Number>
void append(std::string& bytes, Number number) {
  bytes += bytes_of(std::array{number});
}

void append_text(std::string& bytes, const std::string& text) {
  append(bytes, static_cast<uint16_t>(text.size() + 1));
  bytes.append(text.c_str(), text.size() + 1);
}

class Variables {
 public:
  explicit Variables(bool quantizes) : quantizes_(quantizes) {}

  /// A tensor that comes again is stored once.
  void add(const std::string& name, const gpu::HostTensor& tensor) {
    const auto [first, is_new] = names_.emplace(tensor.name, name);
    const bool narrow = quantizes_ && name.ends_with("/weight");
    if (is_new)
      return narrow ? add_quantized(name, tensor) : add(name, tensor.shape, Type::f32, bytes_of(tensor.values));
    add_alias(name, first->second);
    if (narrow) add_alias(name + "_scale", first->second + "_scale");
  }
  void add(const std::string& name, bool value) { add(name, static_cast<int8_t>(value)); }
  void add(const std::string& name, int8_t value) { add(name, {}, Type::i8, bytes_of(std::array{value})); }
  void add(const std::string& name, int16_t value) { add(name, {}, Type::i16, bytes_of(std::array{value})); }
  void add(const std::string& name, int32_t value) { add(name, {}, Type::i32, bytes_of(std::array{value})); }
  void add(const std::string& name, float value) { add(name, {}, Type::f32, bytes_of(std::array{value})); }

  std::string file() const {
    std::string bytes;
    append<uint32_t>(bytes, 6);
    append_text(bytes, "TransformerSpec");
    append<uint32_t>(bytes, 7);
    append(bytes, count_);
    bytes += variables_;
    append(bytes, alias_count_);
    return bytes + aliases_;
  }

 private:
  enum class Type : std::uint8_t { f32, i8, i16, i32 };

  void add_alias(const std::string& name, const std::string& original) {
    append_text(aliases_, name);
    append_text(aliases_, original);
    ++alias_count_;
  }

  /// Each row is scaled so that its largest magnitude is 127.
  void add_quantized(const std::string& name, const gpu::HostTensor& matrix) {
    std::vector<int8_t> values;
    std::vector<float> scales;
    for (int64_t row = 0; row < matrix.shape[0]; ++row) {
      const auto given = std::span(matrix.values).subspan(row * matrix.shape[1], matrix.shape[1]);
      float largest = 0;
      for (const float value : given) largest = std::max(largest, std::abs(value));
      const float scale = scales.emplace_back(largest > 1e-30F ? 127 / largest : 1);
      for (const float value : given) values.push_back(static_cast<int8_t>(std::lrint(value * scale)));
    }
    add(name, matrix.shape, Type::i8, bytes_of(values));
    add(name + "_scale", {matrix.shape[0]}, Type::f32, bytes_of(scales));
  }

  void add(const std::string& name, const std::vector<int64_t>& shape, Type type, std::string_view data) {
    if (data.size() > UINT32_MAX) {
      throw UsageError(fmt::format(
          "the ctranslate2 format cannot hold {}, which takes over 4 GiB.\n  Lower model.dim or vocab.size.", name));
    }
    append_text(variables_, name);
    append(variables_, static_cast<uint8_t>(shape.size()));
    for (const int64_t extent : shape) append(variables_, static_cast<uint32_t>(extent));
    append(variables_, type);
    append(variables_, static_cast<uint32_t>(data.size()));
    variables_ += data;
    ++count_;
  }

  bool quantizes_;
  std::string variables_;
  std::string aliases_;
  uint32_t count_ = 0;
  uint32_t alias_count_ = 0;
  std::map<std::string, std::string> names_;  ///< Theirs, by ours.
};

class Converter {
 public:
  Converter(const SavedModel& model, bool quantizes)
      : weights_(gpu::load_all(model.weights)), model_(model), config_(model.config), out_(quantizes) {
    const bool own_source = config_.source_vocabulary != 0 || !config_.tie_embeddings;
    out_.add("encoder/embeddings_0/weight", tensor(own_source ? "source_embedding.weight" : "embedding.weight"));
    out_.add("encoder/embeddings_merge", int8_t{0});
    stack("encoder", config_.layers);
    out_.add("decoder/embeddings/weight", tensor("embedding.weight"));
    out_.add("decoder/projection/weight", tensor(config_.tie_embeddings ? "embedding.weight" : "output.weight"));
    if (config_.output_bias) out_.add("decoder/projection/bias", output_bias());
    out_.add("decoder/alignment_layer", int16_t{-1});
    out_.add("decoder/alignment_heads", int16_t{1});
    out_.add("decoder/start_from_zero_embedding", config_.zero_start);
    stack("decoder", config_.decoder_layers);
  }

  std::string file() const { return out_.file(); }

 private:
  const gpu::HostTensor& tensor(const std::string& name) const {
    const auto found = std::ranges::find(weights_, name, &gpu::HostTensor::name);
    if (found != weights_.end()) return *found;
    throw std::runtime_error(fmt::format("{} lacks the tensor {}.", model_.folder.string(), name));
  }

  /// CTranslate2 has no list of banned tokens in a model, so the bias keeps them out.
  gpu::HostTensor output_bias() const {
    gpu::HostTensor bias = tensor("output.bias");
    for (const int32_t id : model_.vocabularies.conventions().banned) {
      if (id >= 0 && id < config_.vocabulary) bias.values[id] = -1e4F;
    }
    return bias;
  }

  void stack(const std::string& side, int64_t layers) {
    enum Activation : std::int8_t { relu, gelu_tanh, swish };
    const Activation smooth = config_.activation == gpu::Activation::gelu ? gelu_tanh : swish;
    out_.add(side + "/activation", static_cast<int8_t>(config_.activation == gpu::Activation::relu ? relu : smooth));
    out_.add(side + "/num_heads", static_cast<int16_t>(config_.heads));
    out_.add(side + "/pre_norm", config_.norm == Config::Norm::pre);
    out_.add(side + "/scale_embeddings",
             config_.positions == Config::Positions::sinusoidal && config_.scale_embeddings);
    if (config_.norm == Config::Norm::pre) norm(side + "/", side + ".");
    positions(side);
    for (int64_t layer = 0; layer < layers; ++layer) {
      const std::string theirs = fmt::format("{}/layer_{}/", side, layer);
      const std::string ours = fmt::format("{}.layers.{}.", side, layer);
      attention(theirs + "self_attention/", ours + "self_attention.", {"qkv.", "out."});
      if (config_.positions == Config::Positions::rotary) rotary(theirs + "self_attention/");
      if (side == "decoder") attention(theirs + "attention/", ours + "cross_attention.", {"q.", "kv.", "out."});
      feed_forward(theirs + "ffn/", ours + "feed_forward.");
    }
  }

  /// CTranslate2 computes only Marian's sinusoids, so every kind goes in as a table.
  void positions(const std::string& side) {
    const std::string name = side + "/position_encodings/encodings";
    if (config_.positions == Config::Positions::learned) out_.add(name, tensor(side + ".positions.weight"));
    if (config_.positions != Config::Positions::sinusoidal) return;
    const int64_t rows = std::max(least_sinusoids, 2 * config_.length);
    gpu::Sinusoids sinusoids;
    const auto* table = static_cast<const float*>(sinusoids.table(rows, config_.dim, config_.sinusoids).data);
    out_.add(name, {"sinusoids", {rows, config_.dim}, {table, table + rows * config_.dim}});
  }

  void rotary(const std::string& theirs) {
    out_.add(theirs + "rotary_dim", int32_t{0});  // The whole head.
    out_.add(theirs + "rotary_interleave", false);
    out_.add(theirs + "rotary_base", static_cast<float>(config_.rotary_base));
    const gpu::RotaryScaling& scaling = config_.rotary_scaling;
    if (scaling.factor == 1) return;
    out_.add(theirs + "rotary_scaling_type", int8_t{2});  // Llama 3's.
    out_.add(theirs + "rotary_scaling_factor", static_cast<float>(scaling.factor));
    out_.add(theirs + "rotary_low_freq_factor", static_cast<float>(scaling.low_freq_factor));
    out_.add(theirs + "rotary_high_freq_factor", static_cast<float>(scaling.high_freq_factor));
    out_.add(theirs + "original_max_position_embeddings", static_cast<int32_t>(scaling.original_length));
  }

  void attention(const std::string& theirs, const std::string& ours, std::initializer_list<const char*> linears) {
    norm(theirs, ours);
    int number = 0;
    for (const std::string_view name : linears) {
      // Each head gets its own copy of its keys and values, which every version of CTranslate2 can run.
      const int64_t queries = name == "qkv." ? config_.dim : 0;
      const auto spread = [&](int64_t row) {
        if (row < queries) return row;
        const int64_t head = (row - queries) / config_.head_dim() / (config_.dim / config_.kv_dim());
        return queries + head * config_.head_dim() + row % config_.head_dim();
      };
      const std::string linear_name = fmt::format("{}linear_{}/", theirs, number++);
      if (name.ends_with("kv.")) {
        linear(linear_name, ours + std::string(name), queries + 2 * config_.dim, spread);
      } else {
        linear(linear_name, ours + std::string(name), config_.dim);
      }
    }
  }

  void feed_forward(const std::string& theirs, const std::string& ours) {
    norm(theirs, ours);
    linear(theirs + "linear_0/", ours + "up.", config_.ffn);
    if (config_.activation == gpu::Activation::swiglu) {
      linear(theirs + "linear_0_noact/", ours + "up.", config_.ffn, [&](int64_t row) { return config_.ffn + row; });
    }
    linear(theirs + "linear_1/", ours + "down.", config_.dim);
  }

  /// It takes a norm that has no `beta` for an RMS norm.
  void norm(const std::string& theirs, const std::string& ours) {
    out_.add(theirs + "layer_norm/gamma", tensor(ours + "norm.weight"));
    if (config_.norm_kind == Config::NormKind::layer) out_.add(theirs + "layer_norm/beta", tensor(ours + "norm.bias"));
  }

  /// `source` gives the row of ours for each of their `rows`.
  void linear(const std::string& theirs, const std::string& ours, int64_t rows,
              const std::function<int64_t(int64_t)>& source = std::identity()) {
    for (const std::string part : {"weight", "bias"}) {
      if (part == "bias" && !config_.bias) continue;
      const gpu::HostTensor& whole = tensor(ours + part);
      const int64_t width = whole.shape.size() == 1 ? 1 : whole.shape.at(1);
      if (source(rows - 1) >= whole.shape[0]) {
        throw std::runtime_error(fmt::format("{} has too few rows in {}.", model_.folder.string(), whole.name));
      }
      gpu::HostTensor picked{theirs + part, whole.shape};
      picked.shape[0] = rows;
      for (int64_t row = 0; row < rows; ++row) {
        const auto start = whole.values.begin() + source(row) * width;
        picked.values.insert(picked.values.end(), start, start + width);
      }
      out_.add(picked.name, picked);
    }
  }

  std::vector<gpu::HostTensor> weights_;
  const SavedModel& model_;
  const Config& config_;
  Variables out_;
};

/// Its config names one end token and one unknown token for both sides.
std::vector<std::string> tokens_of(const Vocabulary& vocabulary, const VocabularyOptions& options) {
  std::vector<std::string> names = token_names(vocabulary, options);
  // CTranslate2 needs an unknown token. Where no text is unknown, that of a byte which UTF-8 never has stands for it.
  if (vocabulary.unknown_token() < 0 && std::ranges::count(names, unknown_name) == 0)
    std::ranges::replace(names, bpe::printable("\xff"), unknown_name);
  for (const auto& [id, name] :
       {std::pair{vocabulary.end_token(), end_name}, {vocabulary.unknown_token(), unknown_name}}) {
    if (id < 0) continue;
    names[id] = name;
    if (std::ranges::count(names, name) == 1) continue;
    throw UsageError(
        fmt::format("{}.file: the ctranslate2 format cannot express a vocabulary in which {} is an ordinary token.\n  "
                    "Train with one "
                    "that flowtrain learns, or use `flowtrain translate`.",
                    options.key(), name));
  }
  return names;
}

void add_vocabularies(const SavedModel& model, Export& files) {
  for (const std::string side : {"source", "target"}) {
    const Vocabulary& vocabulary = side == "source" ? model.vocabularies.source() : model.vocabularies.target();
    const VocabularyOptions& options =
        side == "source" ? model.vocabulary_options.front() : model.vocabulary_options.back();
    if (side == "source" || !model.vocabularies.shared()) {
      files.push_back({(model.vocabularies.shared() ? "shared" : side) + "_vocabulary.json",
                       Json(tokens_of(vocabulary, options)).dump(1) + "\n"});
    }
    if (options.kind == VocabularyOptions::Kind::sentencepiece)
      files.push_back({side + ".spm", vocabulary.file_content()});
    if (options.kind == VocabularyOptions::Kind::mapped) {
      const MappedTokens mapped = parse_stored_mapped(vocabulary.file_content());
      if (!mapped.target_model.empty())
        files.push_back({side + ".spm", side == "source" ? mapped.source_model : mapped.target_model});
    }
    if (options.kind == VocabularyOptions::Kind::bpe) {
      Json tokenizer = Json::parse(tokenizer_json(vocabulary, options));
      tokenizer["post_processor"] = nullptr;
      files.push_back({side + ".tokenizer.json", tokenizer.dump() + "\n"});
    }
  }
}

}  // namespace

void check_ctranslate2_shape(const Config& config) {
  if (config.kind != Config::Kind::transformer) {
    throw UsageError(
        "model.kind: the ctranslate2 format takes only a \"transformer\", which translates.\n  Export a language model "
        "with --to huggingface.");
  }
  if (config.q_dim() != config.dim || config.qk_norm || config.qkv_bias) {
    throw UsageError(
        "the ctranslate2 format cannot express model.head_dim, qk_norm or qkv_bias.\n  Train without them, or use "
        "`flowtrain translate`.");
  }
  if (config.has_ssru())
    throw UsageError(
        "model.decoder_cell: the ctranslate2 format has no SSRU.\n  Export with --to marian, or train with "
        "decoder_cell = \"attention\".");
}

Export export_ctranslate2(const SavedModel& model, gpu::DType type, const std::optional<Shortlist>& shortlist) {
  check_ctranslate2_shape(model.config);
  const Vocabularies& vocabularies = model.vocabularies;
  const std::vector<std::string> targets = tokens_of(vocabularies.target(), model.vocabulary_options.back());
  // The tokenizers of `transformers` end a source themselves.
  const Json config = {{"unk_token", unknown_name},
                       {"bos_token", end_name},
                       {"eos_token", end_name},
                       {"decoder_start_token", targets.at(vocabularies.start_token())},
                       {"add_source_bos", false},
                       {"add_source_eos", vocabularies.conventions().origin_files.empty()},
                       {"layer_norm_epsilon", model.config.norm_epsilon}};
  Export files{{"config.json", config.dump(2) + "\n"}};
  add_vocabularies(model, files);
  if (shortlist)
    files.push_back({"vmap.txt", shortlist->for_ctranslate2(
                                     tokens_of(vocabularies.source(), model.vocabulary_options.front()), targets)});
  files.push_back({"model.bin", Converter(model, type == gpu::DType::i8).file()});
  return files;
}

}  // namespace flowtrain
