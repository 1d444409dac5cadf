// `[model]` and `[vocab]` in a job that has `model.from`.

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/corpus/source/find.h"
#include "nodes/formats/hugging_face/cache.h"
#include "nodes/formats/saved_model.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

using Keys = std::map<std::string, std::string>;

/// A checkpoint in the job's own output folder that began from a model of this name. It has all that a resume needs.
std::optional<ModelInfo> info_of_resumed(const Job& job) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(job.output / "checkpoints", ignored)) {
    if (!entry.path().filename().string().starts_with("step-")) continue;
    ModelInfo info;
    try {
      info = read_model_info(entry.path());
    } catch (const std::runtime_error&) {
      continue;  // The resume says what is wrong with it, if it matters.
    }
    if (!info.fingerprint["model.from"].ends_with("/" + toml_string(job.from.filename().string()).substr(1))) continue;
    info.weights_hash = info.fingerprint[origin_weights_key];
    return info;
  }
  return std::nullopt;
}

ModelInfo read_origin(const Section& model, const Job& job) {
  ModelInfo info;
  try {
    read_beside_live_runs({job.from}, [&] { info = read_model_info(job.from, job.has_origin_shape); });
  } catch (const std::runtime_error& error) {
    if (std::optional<ModelInfo> resumed = info_of_resumed(job)) return *resumed;
    if (dynamic_cast<const UsageError*>(&error) == nullptr) throw;
    model.fail("from", error.what());
  }
  if (is_own_checkpoint(job, info)) {
    model.fail("from", "it is in the job's own output folder.\n  Choose another folder with --set output=DIR.");
  }
  return info;
}

bool same_value(const Setting& left, const Setting& right) {
  const auto is_number = [](const Setting& value) {
    return value.type == Setting::Type::integer || value.type == Setting::Type::real;
  };
  if (is_number(left) && is_number(right)) return left.real == right.real;
  return left.type == right.type && left.boolean == right.boolean &&
         std::ranges::equal(left.items, right.items, same_value) &&
         (left.type != Setting::Type::text || left.text == right.text);
}

[[noreturn]] void refuse_other(const Section& table, const std::string& key, const Keys& origin,
                               const std::string& name) {
  const std::string theirs = origin.contains(name) ? fmt::format("has {}", origin.at(name)) : "does not set it";
  table.fail(key,
             fmt::format("model.from gives the shape, the weights and the vocabulary, and {}.\n  Remove it, or pass "
                         "--unset for it.",
                         theirs));
}

/// Reads the `[model]` of `root` into `job`, and gives what that noted.
Keys read_shape(const Setting& root, Job& job) {
  const size_t first = job.resolved.size();
  Section top(root, "", {{"model"}}, job.resolved);
  read_model(top, job);
  Keys noted;
  for (const ResolvedKey& key : std::span(job.resolved).subspan(first)) noted[key.dotted()] = key.value;
  return noted;
}

/// `table` is `[vocab]`, or a side's. Its keys must be those that one of the origin's vocabularies was made with.
void check_vocabulary_keys(Section& table, const std::string& name, const ModelInfo& origin) {
  const bool takes_symbols = origin.vocabularies.size() == 1 && !origin.spec.model.recurrent();
  // A fingerprint lacks these while they have their defaults.
  const Keys defaults{
      {"normalize", R"("none")"}, {"byte_fallback", "true"}, {"split_digits", "false"}, {"symbols", "[]"}};
  Names keys{"kind", "file"};
  keys.insert(keys.end(), learning_keys.begin(), learning_keys.end());
  if (takes_symbols) std::erase(keys, "symbols");
  for (const std::string& key : keys) {
    const Setting* given = table.take(key);
    if (given == nullptr) continue;
    std::string nearest = fmt::format("{}.{}", name, key);
    const bool agrees = std::ranges::any_of(origin.vocabularies, [&](const VocabularyOptions& options) {
      const auto theirs = origin.vocabulary_keys.find(options.key() + "." + key);
      if (!options.key().starts_with(name)) return false;
      if (theirs != origin.vocabulary_keys.end()) nearest = theirs->first;
      if (key != "file") {
        if (theirs == origin.vocabulary_keys.end() && !defaults.contains(key)) return false;
        const std::string& value = theirs != origin.vocabulary_keys.end() ? theirs->second : defaults.at(key);
        return same_value(*given, make_settings({{key, value}}, "").items.at(0));
      }
      const Path file = anchor_path(given->folder, table.text_of(key, *given));
      if (!std::filesystem::is_regular_file(file)) return false;
      return read_file(file, limits::vocabulary_bytes) == read_file(options.file, limits::vocabulary_bytes) ||
             (theirs != origin.vocabulary_keys.end() && describe_file(file) == theirs->second);
    });
    if (!agrees) refuse_other(table, key, origin.vocabulary_keys, nearest);
  }
}

}  // namespace

bool is_own_checkpoint(const Job& job, const ModelInfo& info) {
  std::error_code ignored;
  return std::filesystem::equivalent(info.folder.parent_path(), job.output / "checkpoints", ignored);
}

void read_model_from(const Setting& given, Section& model, Job& job) {
  job.from = model.path("from", {});
  if (const Path named = model.text_of("from", *given.find("from")); hugging_face::names_cached_model(named))
    job.from = named;
  if (!job.from.has_filename()) job.from = job.from.parent_path();
  job.resolved.back().value = toml_string(job.from.string());
  job.plan.validate_first = true;
  if (!job.has_inputs && !job.has_origin_shape) return;
  const ModelInfo& origin = job.origin.emplace(read_origin(model, job));

  gpu::ModelConfig config = origin.spec.model;
  const bool learned = config.positions == gpu::ModelConfig::Positions::learned;
  if (learned && config.length == 0) config.length = origin.spec.batch.length;
  const Keys keys = job_keys_of(config);
  Setting root = make_settings(keys, origin.folder.string());
  Job scratch{.from = job.from};
  const Keys shape = read_shape(root, scratch);

  const auto is_fixed = [&](const std::string& key) {
    static const Names free{"from",        "dropout",        "attention_dropout", "negatives",
                            "rotary_base", "rotary_scaling", "weights",           "lora"};
    return std::ranges::count(free, key) == 0 && (learned || key != "length");
  };
  Setting& table = root.items.at(0);
  for (const Setting& item : given.items) {
    // Before the table is read, where a changed value could be blamed for not suiting the others.
    const Setting* theirs = table.find(item.key);
    if (is_fixed(item.key) && theirs != nullptr && !same_value(item, *theirs)) {
      refuse_other(model, item.key, shape, "model." + item.key);
    }
    Setting merged = item;
    for (const Setting& inner : item.key == "lora" && theirs != nullptr ? theirs->items : std::vector<Setting>()) {
      if (item.find(inner.key) == nullptr) merged.items.push_back(inner);
    }
    std::erase_if(table.items, [&](const Setting& other) { return other.key == item.key; });
    if (item.key != "from") table.items.push_back(merged);
  }
  Keys now = read_shape(root, job);
  for (const char* name : {"model.lora.rank", "model.lora.alpha", "model.lora.targets"}) {
    if (!shape.contains(name) || now[name] == shape.at(name)) continue;
    model.fail("lora", fmt::format("model.from has adapters, which go on training, and their {} is {}.\n  Remove the "
                                   "key, or merge them with `flowtrain export --to huggingface` and begin from that.",
                                   name, shape.at(name)));
  }
  for (const Setting& item : given.items) {
    const std::string name = "model." + item.key;
    if (is_fixed(item.key) && now[name] != (shape.contains(name) ? shape.at(name) : "")) {
      refuse_other(model, item.key, shape, name);
    }
  }
}

void take_origin_vocabularies(Section& vocab, const Choices& side_keys, Job& job) {
  const ModelInfo& origin = job.origin.value();
  job.vocabularies = origin.vocabularies;
  if (job.has_origin_shape) return;  // The vocabulary was not read.
  check_vocabulary_keys(vocab, "vocab", origin);
  for (VocabularyOptions& options : job.vocabularies) {
    const std::string name = options.key();
    const bool shared = options.side == VocabularySide::both;
    Section own = shared ? vocab : vocab.table(name.substr(name.find('.') + 1), side_keys);
    if (!shared) check_vocabulary_keys(own, name, origin);
    Keys noted;
    for (const char* key : {"kind", "size", "min_count", "sample", "end_token"}) {
      if (origin.vocabulary_keys.contains(name + "." + key)) noted[key] = origin.vocabulary_keys.at(name + "." + key);
    }
    if (options.kind == VocabularyOptions::Kind::bpe) {
      const Setting* common = vocab.take("end_token");
      if (const Setting* end = own.has("end_token") ? own.take("end_token") : common) {
        options.end_token = own.text_of("end_token", *end);
        noted["end_token"] = toml_string(options.end_token);
      }
    }
    if (shared && vocab.has("symbols") && !origin.spec.model.recurrent()) {
      options.symbols = read_symbols(vocab);
      if (!options.symbols.empty() && job.model->lora.rank > 0)
        vocab.fail("symbols",
                   "a new token needs its embedding to train, and LoRA freezes those.\n  Remove it, or train the whole "
                   "model.");
    }
    if (!shared) own.refuse_unread("to the vocabulary that model.from gives");
    for (const auto& [key, value] : noted) job.resolved.push_back({name, key, value, "[" + name + "]"});
  }
  vocab.refuse_unread("to the vocabulary that model.from gives");
}

}  // namespace flowtrain
