#include "nodes/formats/hugging_face/translation_export.h"

#include <fmt/format.h>

#include "gpu/sinusoids.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/hugging_face/tokenizer_export.h"
#include "nodes/formats/hugging_face/translation.h"
#include "nodes/vocabulary/mapped/files.h"

namespace flowtrain::hugging_face {
namespace {

/// Puts the even channels of the residual stream before the odd ones, in a tensor that reads or writes that stream.
void split_channels(gpu::HostTensor& tensor, int64_t dim) {
  const auto has = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
  const bool writes = has(".out.") || has(".down.");
  const bool is_matrix = tensor.shape.size() == 2;
  if (!writes && !is_matrix && !has(".norm.")) return;
  // A channel is a row of a matrix that writes the stream, and otherwise a column.
  const int64_t stride = writes && is_matrix ? tensor.shape[1] : 1;
  const std::vector<float> given = tensor.values;
  for (int64_t place = 0; place < std::ssize(given); ++place) {
    const int64_t channel = place / stride % dim;
    tensor.values[place + (channel / 2 + channel % 2 * (dim / 2) - channel) * stride] = given[place];
  }
}

/// One side's pieces and the SentencePiece model that splits its texts.
struct SideTokens {
  std::vector<std::string> names;
  std::string model;
};

SideTokens side_tokens(const Vocabulary& vocabulary, const VocabularyOptions& options, bool is_source) {
  SideTokens side{token_names(vocabulary, options)};
  if (options.kind == VocabularyOptions::Kind::sentencepiece) side.model = vocabulary.file_content();
  if (options.kind == VocabularyOptions::Kind::mapped) {
    const MappedTokens mapped = parse_stored_mapped(vocabulary.file_content());
    side.model = is_source ? mapped.source_model : mapped.target_model;
  }
  if (side.model.empty())
    throw UsageError(
        fmt::format("{}.kind: MarianTokenizer splits text only with SentencePiece.\n  Export with --to ctranslate2.",
                    options.key()));
  for (std::string& name : side.names) {
    // MarianTokenizer takes a tag off the text before SentencePiece could put a space there.
    if (name.starts_with("\u2581>>") && name.ends_with("<<")) name.erase(0, 3);
    if (name == "<pad>") name = "<unused pad>";
  }
  side.names[vocabulary.end_token()] = "</s>";
  side.names[vocabulary.unknown_token()] = "<unk>";
  return side;
}

/// The list's JSON, with spare tokens up to the padding token, which has the id `pad`.
std::string list_with_padding(const std::vector<std::string>& names, int64_t pad) {
  Json list{{"<pad>", pad}};
  for (int64_t id = 0; id < pad; ++id) list[id < std::ssize(names) ? names[id] : fmt::format("<unused {}>", id)] = id;
  return list.dump() + "\n";
}

/// Gives each table of tokens so many rows. The new ones are zeros, and are never written.
void add_padding_rows(SavedModel& model, int64_t rows) {
  constexpr float never = -1e4F;
  gpu::ModelConfig& config = model.config;
  if (!std::exchange(config.output_bias, true))
    model.weights.push_back(gpu::lazy({"output.bias", {config.vocabulary}, std::vector<float>(config.vocabulary)}));
  for (gpu::LazyTensor& weight : model.weights) {
    if (!weight.name.ends_with("embedding.weight") && !weight.name.starts_with("output.")) continue;
    gpu::HostTensor table = weight.load();
    const bool is_bias = table.shape.size() == 1;
    table.shape[0] = rows;
    table.values.resize(rows * (is_bias ? 1 : config.dim), is_bias ? never : 0);
    weight = gpu::lazy(std::move(table));
  }
  config.vocabulary = rows;
  if (config.source_vocabulary != 0) config.source_vocabulary = rows;
}

}  // namespace

void refuse_translation_shape(const gpu::ModelConfig& config) {
  std::vector<std::string> lacks = lacks_of_translation_block(config);
  if (config.norm == gpu::ModelConfig::Norm::pre) lacks.emplace_back(R"(norm = "post")");
  if (config.sinusoids == gpu::SinusoidKind::fairseq) lacks.emplace_back(R"(sinusoids = "split")");
  throw UsageError(fmt::format(
      "the huggingface format needs a translation model with {}.\n  Train with that, or export with --to {}.",
      listed(lacks), config.has_ssru() ? "marian" : "ctranslate2"));
}

TokenFiles make_opus_mt(SavedModel& model) {
  gpu::ModelConfig& config = model.config;
  if (config.norm == gpu::ModelConfig::Norm::pre) refuse_translation_shape(config);
  const Vocabularies& vocabularies = model.vocabularies;
  const SideTokens source = side_tokens(vocabularies.source(), model.vocabulary_options.front(), true);
  const SideTokens target = side_tokens(vocabularies.target(), model.vocabulary_options.back(), false);
  const int64_t pad = std::max(std::ssize(source.names), std::ssize(target.names));
  add_padding_rows(model, pad + 1);
  if (config.sinusoids == gpu::SinusoidKind::interleaved) {
    for (gpu::LazyTensor& weight : model.weights) {
      gpu::HostTensor tensor = weight.load();
      split_channels(tensor, config.dim);
      weight = gpu::lazy(std::move(tensor));
    }
    config.sinusoids = gpu::SinusoidKind::split;
  }
  if (config.norm_epsilon != 1e-5F)
    log::warning(fmt::format(
        "transformers' norms have an epsilon of 1e-5, and this model's have {}, so its scores there differ a little",
        config.norm_epsilon));
  if (config.sinusoids == gpu::SinusoidKind::marian)
    log::warning(
        "the export has Marian's own table of positions, which transformers loads but save_pretrained leaves out. Keep "
        "this folder's weights");

  const int32_t end = vocabularies.target().end_token();
  TokenFiles tokens{.settings = {{"pad_token_id", pad},
                                 {"eos_token_id", end},
                                 {"bos_token_id", nullptr},
                                 {"forced_eos_token_id", nullptr},
                                 {"decoder_start_token_id", config.zero_start ? pad : end}}};
  Json generation = tokens.settings;
  generation.update(
      {{"bad_words_ids", Json::array({Json::array({pad}), Json::array({vocabularies.target().unknown_token()})})},
       {"max_length", config.length}});
  const Json tokenizer{{"tokenizer_class", "MarianTokenizer"},
                       {"separate_vocabs", !vocabularies.shared()},
                       {"model_max_length", config.length},
                       {"clean_up_tokenization_spaces", false}};
  tokens.files = {{"generation_config.json", generation.dump(2) + "\n"},
                  {"tokenizer_config.json", tokenizer.dump(2) + "\n"},
                  {"source.spm", source.model},
                  {"target.spm", target.model},
                  {"vocab.json", list_with_padding(source.names, pad)}};
  if (!vocabularies.shared()) tokens.files["target_vocab.json"] = list_with_padding(target.names, pad);
  return tokens;
}

void finish_translation_tensors(const gpu::ModelConfig& config, std::vector<gpu::LazyTensor>& tensors) {
  for (gpu::LazyTensor& tensor : tensors) {
    if (tensor.name == output_bias_name) tensor = {"final_logits_bias", {1, tensor.size()}, tensor.type, tensor.read};
  }
  if (config.sinusoids != gpu::SinusoidKind::marian) return;
  gpu::Sinusoids sinusoids;
  const auto* table = static_cast<const float*>(sinusoids.table(config.length, config.dim, config.sinusoids).data);
  for (const char* name : {"model.encoder.embed_positions.weight", "model.decoder.embed_positions.weight"})
    tensors.push_back(gpu::lazy({name, {config.length, config.dim}, {table, table + config.length * config.dim}}));
}

}  // namespace flowtrain::hugging_face
