#include "nodes/job/fingerprint.h"

#include <fmt/core.h>

#include "nodes/common/checksum.h"
#include "nodes/common/errors.h"
#include "nodes/common/wording.h"

namespace flowtrain {
namespace {

/// Keys that the first checkpoints lack count only away from their defaults.
bool shapes_data(const ResolvedKey& key) {
  const std::string line = key.key + " = " + key.value;
  return key.key != "on_bad_record" && line != "exclude_held_out = false" && line != "sortagrad = 0";
}

void add_dataset(const Job& job, const Dataset& dataset, Fingerprint& fingerprint) {
  for (const ResolvedKey& key : job.resolved) {
    const bool its_own = key.table == dataset.key() || key.table == dataset.key() + ".filter";
    if (its_own && shapes_data(key)) fingerprint[key.table + "." + key.key] = key.value;
  }
  if (dataset.split_off) {
    fingerprint[dataset.key()] = "hold_out";
    return;
  }
  for (const Side& side : dataset.sides) {
    fingerprint[dataset.key() + "." + (side.name.empty() ? "files" : side.name)] = side.describe();
  }
}

}  // namespace

Fingerprint fingerprint_of(const Job& job) {
  Fingerprint fingerprint;
  for (const ResolvedKey& key : job.resolved) {
    const std::string name = key.table.empty() ? key.key : key.table + "." + key.key;
    const bool whole_table = key.table.starts_with("vocab") || key.table == "batch" || key.table == "model";
    if ((whole_table && shapes_data(key) && name != "batch.micro_tokens") || name == "seed" ||
        name == "optimizer.kind") {
      fingerprint[name] = key.value;
    }
  }
  for (const VocabularyOptions& vocabulary : job.vocabularies) {
    if (!vocabulary.file.empty()) fingerprint[vocabulary.key() + ".file"] = describe_file(vocabulary.file);
  }
  add_dataset(job, job.data, fingerprint);
  // The held-out sets then shape the training data.
  if (job.data.exclude_held_out) {
    for (const Dataset& dataset : job.held_out) add_dataset(job, dataset, fingerprint);
  }
  return fingerprint;
}

std::string held_out_fingerprint(const Job& job, const std::string& role) {
  Fingerprint parts;
  for (const Dataset& dataset : job.held_out) {
    if (dataset.role == role) add_dataset(job, dataset, parts);
  }
  for (const ResolvedKey& key : job.resolved) {
    if (role == "valid" && key.table == "validate" && key.key == "metric") parts["metric"] = key.value;
  }
  std::string text;
  for (const auto& [name, value] : parts) text += fmt::format("{} = {}\n", name, value);
  return to_hex(checksum(text));
}

void check_unchanged(const Fingerprint& saved, const Fingerprint& now, const Path& output) {
  if (saved == now) return;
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
  throw UsageError(
      fmt::format("the job has changed since the checkpoint in {}:\n{}  Change it back to resume, begin "
                  "anew with --restart, or choose another folder with --set output=DIR.",
                  output.string(), changes));
}

}  // namespace flowtrain
