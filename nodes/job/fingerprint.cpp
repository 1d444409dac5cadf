#include "nodes/job/fingerprint.h"

#include <fmt/format.h>

#include <set>

#include "nodes/common/errors.h"
#include "nodes/common/io/checksum.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/revision.h"

namespace flowtrain {
namespace {

/// Whether a key belongs in a fingerprint. Those that the first checkpoints lack count only away from their defaults.
bool must_not_change(const ResolvedKey& key) {
  static const std::set<std::string> defaults{"exclude_held_out = false",
                                              "sortagrad = 0",
                                              R"(normalize = "none")",
                                              "byte_fallback = true",
                                              "split_digits = false",
                                              "symbols = []",
                                              R"(state = "fp32")",
                                              R"(mix_by = "records")",
                                              "mask_documents = false",
                                              "modifier = []",
                                              "stage = []",
                                              "clean = []"};
  return key.scope <= Scope::model && !defaults.contains(key.key + " = " + key.value);
}

using KeysByTable = std::multimap<std::string_view, const ResolvedKey*>;

KeysByTable keys_by_table(const Job& job) {
  KeysByTable keys;
  for (const ResolvedKey& key : job.resolved) keys.emplace(key.table, &key);
  return keys;
}

void add_dataset(const KeysByTable& keys, const Dataset& dataset, Fingerprint& fingerprint) {
  if (dataset.episodes_are_chats) fingerprint[dataset.key() + ".chat"] = "true";
  for (const std::string& table : {dataset.key(), dataset.key() + ".filter"}) {
    for (auto [entry, end] = keys.equal_range(table); entry != end; ++entry) {
      if (must_not_change(*entry->second)) fingerprint[table + "." + entry->second->key] = entry->second->value;
    }
  }
  fingerprint.erase(dataset.key() + ".references");  // As paths. Their files are among the sides.
  if (dataset.references > 0 && dataset.format != Dataset::Format::text)
    fingerprint[dataset.key() + ".references"] =
        fmt::format("{} {}", fmt::join(dataset.columns, " "), fmt::join(dataset.keys, " "));
  if (dataset.split_off) {
    fingerprint[dataset.key()] = "hold_out";
    return;
  }
  for (const Side& side : dataset.sides) {
    fingerprint[dataset.key() + "." + (side.name.empty() ? "files" : side.name)] = side.describe();
  }
}

std::string stage_key(size_t index) { return fmt::format("stage {}", index + 1); }

std::string leading_key(const Stage& stage) { return "stage." + stage.name + "'s leading dataset"; }

/// Of the stages, only the one that the run stands in matters to what follows.
Fingerprint as_it_matters(Fingerprint fingerprint, const StagePosition& position) {
  const std::string own = stage_key(position.stage);
  const std::string table = fingerprint.contains(own) ? "stage." + fingerprint.at(own) : own;
  std::erase_if(fingerprint, [&](const auto& entry) {
    const std::string& name = entry.first;
    if (name == table + ".until") return position.until_may_change;
    return name.starts_with("stage") && name != own && !name.starts_with(table + ".") && !name.starts_with(table + "'");
  });
  return fingerprint;
}

}  // namespace

Fingerprint fingerprint_of(const Job& job) {
  Fingerprint fingerprint;
  if (job.revision > 1) fingerprint[revision_key] = std::to_string(job.revision);
  const KeysByTable keys = keys_by_table(job);
  // The held-out sets shape the training data only through `exclude_held_out`.
  std::set<std::string> held_out;
  for (const Dataset& dataset : job.held_out) held_out.insert(dataset.key());
  for (const ResolvedKey& key : job.resolved) {
    if (must_not_change(key) && !held_out.contains(key.table)) fingerprint[key.dotted()] = key.value;
  }
  for (size_t index = 0; index < job.plan.stages.size(); ++index) {
    const Stage& stage = job.plan.stages[index];
    if (!stage.name.empty()) fingerprint[stage_key(index)] = stage.name;
    if (!stage.name.empty()) fingerprint[leading_key(stage)] = job.data[stage.leading].name;
  }
  for (size_t index = 0; index < job.additions.size(); ++index)
    fingerprint[fmt::format("the program's addition {}", index + 1)] = job.additions[index];
  for (const auto& [name, description] : job.modifier_files) fingerprint[name] = description;
  for (const VocabularyOptions& vocabulary : job.vocabularies) {
    if (!vocabulary.chat_template.empty())
      fingerprint["vocab.chat_template"] = "a template with the hash " + to_hex(checksum(vocabulary.chat_template));
    const std::string name = vocabulary.key() + ".file";
    if ((!job.origin || job.origin->vocabularies.empty()) && !vocabulary.file.empty())
      fingerprint[name] = describe_file(vocabulary.file);
    if (job.origin && job.origin->vocabulary_keys.contains(name))
      fingerprint[name] = job.origin->vocabulary_keys.at(name);
  }
  if (job.origin) fingerprint[origin_weights_key] = job.origin->weights_hash;
  if (job.model_node) fingerprint[job.model_node->name() + ".from's weights"] = job.model_node->weights_hash;
  if (job.write) {
    // What has been written may move with its job.
    fingerprint["write.path"] = toml_string(job.write->kept.path.filename().string());
    if (job.write->dropped) fingerprint["write.dropped"] = toml_string(job.write->dropped->path.filename().string());
  }
  for (const Dataset& dataset : job.data) add_dataset(keys, dataset, fingerprint);

  if (std::ranges::any_of(job.data, &Dataset::exclude_held_out)) {
    for (const Dataset& dataset : job.held_out) add_dataset(keys, dataset, fingerprint);
  }
  return fingerprint;
}

Fingerprint data_part_of(Fingerprint fingerprint, const Job& job) {
  for (const ResolvedKey& key : job.resolved) {
    if (key.scope != Scope::data) fingerprint.erase(key.dotted());
  }
  for (size_t index = 0; index < job.plan.stages.size(); ++index) {
    fingerprint.erase(stage_key(index));
    fingerprint.erase(leading_key(job.plan.stages[index]));
  }
  return fingerprint;
}

std::string held_out_fingerprint(const Job& job, const std::string& role) {
  Fingerprint parts;
  const KeysByTable keys = keys_by_table(job);
  for (const Dataset& dataset : job.held_out) {
    if (dataset.role == role) add_dataset(keys, dataset, parts);
  }
  for (const ResolvedKey& key : job.resolved) {
    if (role == "valid" && key.table == "validate" && key.key == "metric") parts["metric"] = key.value;
    const bool changes_scores = key.key == "max_length" || (key.key == "tokenize" && job.scoring.decodes);
    if (key.table == "validate" && changes_scores) parts[key.key] = key.value;
  }
  if (role == "valid" && job.scoring.max_records != UINT64_MAX)
    parts["max_records"] = std::to_string(job.scoring.max_records);
  if (job.scoring.decodes) parts["beam"] = std::to_string(job.scoring.beam);
  std::string text;
  for (const auto& [name, value] : parts) text += fmt::format("{} = {}\n", name, value);
  return to_hex(checksum(text));
}

std::string list_changes(Fingerprint saved, Fingerprint now, const StagePosition& position) {
  saved = as_it_matters(with_earlier_defaults(std::move(saved)), position);
  now = as_it_matters(std::move(now), position);
  // The first releases took the share of a dataset named `rate` for the stage's rate, and left it out.
  std::erase_if(now,
                [&](const auto& entry) { return entry.first.ends_with(".mix.rate") && !saved.contains(entry.first); });
  // The model that a run began from may move, or train on where it is.
  const auto same = [&](const char* key) { return saved.contains(key) && now.contains(key) && saved[key] == now[key]; };
  if (same("model.from") || same(origin_weights_key)) {
    for (const char* key : {"model.from", origin_weights_key}) saved[key] = now[key];
  }
  // A fine-tune's fingerprint once had its origin's numbers as they were written, and a spec holds them as floats.
  for (const char* key :
       {"model.dropout", "model.attention_dropout", "model.norm_epsilon", "model.cell_clip", "model.projection_clip"}) {
    if (saved.contains("model.from") && saved.contains(key) && now.contains(key) &&
        std::strtof(saved[key].c_str(), nullptr) == std::strtof(now[key].c_str(), nullptr))
      saved[key] = now[key];
  }
  Fingerprint all = saved;
  all.insert(now.begin(), now.end());
  std::string changes;
  for (const auto& entry : all) {
    const auto value_in = [&](const Fingerprint& fingerprint) {
      return fingerprint.contains(entry.first) ? fingerprint.at(entry.first) : "not set";
    };
    if (value_in(saved) == value_in(now)) continue;
    changes += fmt::format("    {} was {}, and is now {}\n", entry.first, value_in(saved), value_in(now));
  }
  return changes;
}

void check_unchanged(Fingerprint saved, Fingerprint now, const StagePosition& position, const Path& output) {
  const std::string changes = list_changes(std::move(saved), std::move(now), position);
  if (changes.empty()) return;
  throw UsageError(
      fmt::format("the job has changed since the checkpoint in {}:\n{}  Change it back to resume, begin "
                  "anew with --restart, or choose another folder with --set output=DIR.",
                  output.string(), changes));
}

}  // namespace flowtrain
