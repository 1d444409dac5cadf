#include "nodes/formats/hugging_face/import.h"

#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/json.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/side.h"
#include "nodes/formats/hugging_face/architecture.h"
#include "nodes/formats/hugging_face/translation.h"
#include "nodes/store/safetensors.h"
#include "nodes/vocabulary/sentencepiece/model.h"

namespace flowtrain {
namespace {

using Json = nlohmann::json;
using hugging_face::ConfigFile;

constexpr int64_t usual_length = 1024;  ///< For batches, where the model takes longer sequences.
constexpr const char* fetch_again = "Copy or download it again";

[[noreturn]] void fail(const Path& path, const std::string& cause, const char* way_out = fetch_again) {
  throw std::runtime_error(fmt::format("{} {}.\n  {}.", path.string(), cause, way_out));
}

ConfigFile config_in(const Path& folder) { return {folder / "config.json", hugging_face::name_a_known_model()}; }

/// Whether a key of config.json is about something other than what the model computes: who saved it, how it was first
/// drawn, other heads, or how to generate.
bool changes_nothing(const std::string& key) {
  static const std::set<std::string> keys{"architectures",
                                          "auto_map",
                                          "attn_implementation",
                                          "bad_words_ids",
                                          "begin_suppress_tokens",
                                          "chunk_size_feed_forward",
                                          "diversity_penalty",
                                          "do_sample",
                                          "early_stopping",
                                          "encoder_no_repeat_ngram_size",
                                          "finetuning_task",
                                          "gradient_checkpointing",
                                          "id2label",
                                          "initializer_range",
                                          "is_decoder",
                                          "is_llama_config",
                                          "label2id",
                                          "length_penalty",
                                          "max_length",
                                          "max_new_tokens",
                                          "max_sequence_length",
                                          "min_length",
                                          "model_name",
                                          "name_or_path",
                                          "no_repeat_ngram_size",
                                          "num_beam_groups",
                                          "num_beams",
                                          "num_labels",
                                          "num_return_sequences",
                                          "prefix",
                                          "pretraining_tp",
                                          "problem_type",
                                          "repetition_penalty",
                                          "return_dict",
                                          "return_dict_in_generate",
                                          "suppress_tokens",
                                          "task_specific_params",
                                          "temperature",
                                          "tokenizer_class",
                                          "top_k",
                                          "top_p",
                                          "typical_p",
                                          "use_bfloat16",
                                          "use_cache"};
  const auto begins = [&](const char* start) { return key.starts_with(start); };
  return keys.contains(key) || key.ends_with("_token_id") ||
         std::ranges::any_of(std::array{"_", "output_", "summary_", "transformers", "unsloth"}, begins);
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

/// A translation model has a list of pieces beside its SentencePiece models, or as NLLB a tokenizer.json.
std::vector<VocabularyOptions> find_translation_vocabularies(const Path& folder, const ConfigFile& config,
                                                             bool only_config) {
  const auto has = [&](const char* name) { return std::filesystem::exists(folder / name); };
  const bool has_list =
      has("vocab.json") && (has("sentencepiece.bpe.model") || (has("source.spm") && has("target.spm")));
  if (!only_config && !has_list && !has("tokenizer.json"))
    throw UsageError(folder.string() +
                     " has no tokenizer.json, and no vocab.json with its SentencePiece models.\n  Download those, or "
                     "save the model's tokenizer there with save_pretrained.");
  VocabularyOptions source{.kind = has_list ? VocabularyOptions::Kind::mapped : VocabularyOptions::Kind::bpe,
                           .file = only_config ? Path() : folder / (has_list ? "vocab.json" : "tokenizer.json"),
                           .size = config.count("vocab_size", 1 << 24)};
  const int64_t target_size = config.count("decoder_vocab_size", 1 << 24, source.size);
  if (config.get("share_encoder_decoder_embeddings") != false) return {source};
  VocabularyOptions target = source;
  source.side = VocabularySide::source;
  target.side = VocabularySide::target;
  target.size = target_size;
  if (!only_config && has("target_vocab.json")) target.file = folder / "target_vocab.json";
  return {source, target};
}

/// `transformers` merges a tokenizer.model's pieces in the order of the tokenizer.json beside it, or with none in that
/// of their ids. SentencePiece goes by their scores.
void warn_of_other_merges(const std::map<std::string, std::string>& files) {
  const pieces::ModelFile model = pieces::parse_model(files.at("tokenizer.model"));
  if (model.type != pieces::ModelFile::Type::bpe) return;
  std::unordered_map<std::string, float> scores;
  std::vector<float> in_order;
  for (const pieces::ModelFile::Piece& piece : model.pieces) {
    if (piece.type != pieces::ModelFile::Piece::Type::normal) continue;
    scores[piece.text] = piece.score;
    if (std::ranges::count_if(piece.text, std::not_fn(continues_character)) > 1) in_order.push_back(piece.score);
  }
  if (files.contains("tokenizer.json")) {
    const Json tokenizer = Json::parse(files.at("tokenizer.json"), nullptr, false);
    const Json::json_pointer merges("/model/merges");
    in_order.clear();
    for (const Json& merge : tokenizer.contains(merges) ? tokenizer[merges] : Json::array()) {
      std::string result;
      for (const Json& part : merge) result += part.is_string() ? part.get<std::string>() : "";
      std::erase(result, ' ');
      if (scores.contains(result)) in_order.push_back(scores[result]);
    }
  }
  if (std::ranges::is_sorted(in_order, std::greater())) return;
  log::warning(
      "flowtrain splits text by tokenizer.model, as SentencePiece and llama.cpp do. transformers 5 merges this model's "
      "pieces in another order, so it gives other ids for some text, such as runs of spaces.\n  To follow it, save the "
      "tokenizer with save_pretrained, and remove tokenizer.model.");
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
  const Json places = hugging_face::read_json_object(index).value("weight_map", Json());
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

std::vector<gpu::LazyTensor> open_weights(const Path& folder) {
  std::vector<gpu::LazyTensor> tensors;
  for (const Path& file : find_weights(folder)) {
    try {
      std::ranges::move(open_safetensors(file, hugging_face::is_derived_tensor).tensors, std::back_inserter(tensors));
    } catch (const std::runtime_error& error) {
      fail(file, error.what());
    }
  }
  return tensors;
}

}  // namespace

ModelInfo info_of_hugging_face(const Path& folder, bool only_config) {
  const ConfigFile config = config_in(folder);
  const hugging_face::Architecture& architecture = hugging_face::architecture_of(config);
  if (!config.get("quantization_config").is_null())
    config.refuse("quantization_config", "only weights in floating point");
  const gpu::ModelConfig model = architecture.read_config(config);
  if (const std::string fault = gpu::fault_of(model); !fault.empty())
    throw UsageError(fmt::format("{}: {}.\n  {}.", (folder / "config.json").string(), fault, fetch_again));
  const BatchOptions batch{
      .layout = model.has_source() ? BatchOptions::Layout::sentences : BatchOptions::Layout::blocks,
      .tokens = 4096,
      .length = std::min({usual_length, model.length, model.window != 0 ? model.window : usual_length})};

  ModelInfo info{.folder = folder, .format = ModelInfo::Format::hugging_face, .spec = {model, batch}};
  if (model.has_source()) {
    info.vocabularies = find_translation_vocabularies(folder, config, only_config);
  } else {
    info.vocabularies.push_back(only_config ? VocabularyOptions{} : find_vocabulary(folder));
    info.vocabularies[0].size = config.count("vocab_size", 1 << 24);
  }
  for (VocabularyOptions& vocabulary : info.vocabularies) vocabulary.origin = VocabularyOptions::Origin::hugging_face;
  if (config.get("dtype", config.get("torch_dtype")) == "bfloat16") info.stored_type = gpu::DType::bf16;
  config.refuse_unread(changes_nothing);
  if (only_config) return info;
  for (const VocabularyOptions& vocabulary : info.vocabularies)
    info.vocabulary_keys[vocabulary.key() + ".kind"] =
        toml_string(VocabularyOptions::kind_names.at(static_cast<size_t>(vocabulary.kind)));

  std::string files;
  for (const Path& file : find_weights(folder)) files += describe_file(file);
  info.weights_hash = to_hex(checksum(files));
  return info;
}

void load_hugging_face(SavedModel& model) {
  model.vocabularies = load_vocabularies(model.vocabulary_options);
  model.config.vocabulary = model.vocabularies.target().size();
  if (!model.vocabularies.shared()) model.config.source_vocabulary = model.vocabularies.source().size();
  for (const VocabularyOptions& options : model.vocabulary_options) {
    if (options.file.filename() == "tokenizer.model")
      warn_of_other_merges(model.vocabularies.conventions().origin_files);
    const int64_t size =
        options.side == VocabularySide::source ? model.config.source_vocabulary : model.config.vocabulary;
    if (size == options.size) continue;
    fail(options.file,
         fmt::format("has {} with its end token, but vocab_size in config.json is {}", counted(size, "token"),
                     grouped(options.size)),
         "Put the tokenizer there that the model was trained with");
  }
  std::vector<gpu::LazyTensor> theirs = open_weights(model.folder);
  const hugging_face::Architecture& architecture = hugging_face::architecture_of(config_in(model.folder));
  try {
    if (architecture.translates) hugging_face::tidy_translation_tensors(model.config, theirs);
    model.weights = hugging_face::import_tensors(model.config, architecture.map_tensors(model.config),
                                                 architecture.trunk, std::move(theirs), model.folder);
  } catch (const std::runtime_error& error) {
    fail(model.folder, error.what(), "Check that config.json belongs to these weights, or download both again");
  }
}

}  // namespace flowtrain
