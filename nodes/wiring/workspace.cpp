#include "nodes/wiring/workspace.h"

#include <fmt/core.h>

#include <cstdlib>
#include <set>

#include "nodes/common/io/checksum.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/clean/dedup.h"
#include "nodes/corpus/scratch/buckets.h"
#include "nodes/corpus/scratch/stored_record.h"
#include "nodes/corpus/tally.h"
#include "nodes/job/fingerprint.h"
#include "nodes/wiring/records.h"

namespace flowtrain {
namespace {

Path temporary_folder(const Job& job) {
  const char* named = std::getenv("TMPDIR");
  return job.scratch.empty() ? std::filesystem::absolute(named != nullptr && *named != '\0' ? named : "/tmp")
                             : job.scratch;
}

std::string split_file(const Dataset& dataset) { return dataset.name + ".held-out"; }

std::optional<HeldOutSplit> load_split(const Workspace& workspace, const Dataset& dataset) try {
  std::optional<ScratchFile> file = workspace.identity ? workspace.scratch.open(split_file(dataset)) : std::nullopt;
  const std::optional<Buckets> kept = file ? Buckets::open(std::move(*file)) : std::nullopt;
  if (!kept || kept->label() != to_hex(*workspace.identity)) return std::nullopt;
  HeldOutSplit split(dataset.hold_out);
  kept->read(0, [&](std::string_view records) {
    for_each_stored(records, [&](const StoredRecord& record) { split.offer(record.text, record.number); });
  });
  return split;
} catch (const ScratchDamaged&) {
  return std::nullopt;
}

void keep_split(const Workspace& workspace, const Dataset& dataset, const HeldOutSplit& split) {
  BucketWriter writer(workspace.scratch.create(split_file(dataset)), 1, 64 << 10);
  for (const HeldOutSplit::Record* record : split.records()) {
    const StoredRecord stored{record->number, record->text};
    stored.write_to(writer.add(0, stored.bytes()));
  }
  std::move(writer).finish(to_hex(*workspace.identity));
}

HeldOutSplit choose_split(const Job& job, const Workspace& workspace, const Dataset& dataset) {
  log::info(fmt::format("{}: choosing {} to hold out", dataset.key(), counted(dataset.hold_out, "record")));
  Dataset candidates = dataset;
  candidates.hold_out = 0;
  candidates.exclude_held_out = candidates.dedup = false;
  candidates.overlap_words = 0;
  candidates.near_dedup.reset();
  HeldOutSplit split(dataset.hold_out);
  Tally tally(dataset, false);
  read_records(job, workspace, candidates, "holding records out of " + dataset.key(), [&](const RecordBlock& block) {
    tally.add(block);
    for (size_t record = 0; record < block.size(); ++record) split.offer(block[record], block.numbers[record]);
    return split.bytes();
  });
  if (split.left_some()) return split;
  throw std::runtime_error(fmt::format("{}.hold_out is {}, but the data has only {}, so none would train.\n  Lower it.",
                                       dataset.key(), grouped(dataset.hold_out),
                                       counted(split.size(), "distinct record")));
}

FieldSet read_held_out_fields(const Job& job, const Workspace& workspace) {
  std::set<size_t> run_lengths;
  for (const Dataset& dataset : job.data) run_lengths.insert(dataset.overlap_words);
  run_lengths.erase(0);
  FieldSet fields;
  for (const Dataset& set : job.held_out) {
    Tally tally(set, false);
    uint64_t too_short = 0;
    read_records(job, workspace, set, "knowing the held-out records", [&](const RecordBlock& block) {
      tally.add(block);
      for (size_t record = 0; record < block.size(); ++record) {
        fields.add(block[record]);
        bool has_runs = true;
        for (const size_t words : run_lengths) has_runs = fields.add_runs(block[record], words);
        too_short += has_runs ? 0 : 1;
      }
      return fields.bytes();
    });
    const Account& account = tally.account();
    if (account.kept() + account.dropped_as(Drop::duplicate) + account.dropped_as(Drop::empty) < account.read)
      log::warning(
          fmt::format("{}: {}. exclude_held_out does not know those that were dropped.", set.key(), describe(account)));
    if (too_short > 0)
      log::warning(
          fmt::format("{}: {} of {} have under {} words, so exclude_held_out finds only their exact copies. A lower "
                      "`words` would find them within a text.",
                      set.key(), grouped(too_short), counted(account.kept(), "record"), *run_lengths.rbegin()));
  }
  fields.seal();
  return fields;
}

/// A record that the dataset holds out, or drops as a duplicate, has its hash here too.
Buckets read_record_hashes(const Job& job, const Workspace& workspace, Dataset dataset) {
  constexpr size_t memory = 64 << 10;
  log::info(dataset.key() + ": reading it for the dedup of other datasets");
  dataset.hold_out = 0;
  dataset.dedup = dataset.keeps_rejects = false;
  dataset.near_dedup.reset();
  BucketWriter writer(workspace.scratch.temporary(), 1, memory);
  read_records(job, workspace, dataset, "the dedup of other datasets", [&](const RecordBlock& block) {
    add_hashes(block, writer);
    return memory;
  });
  return std::move(writer).finish();
}

}  // namespace

Workspace temporary_workspace(const Job& job) { return {.scratch = Scratch(temporary_folder(job))}; }

Path run_scratch_folder(const Job& job) {
  // Runs may share the folder that they name.
  const std::string name = "flowtrain-" + to_hex(checksum(job.output.string()));
  // The output folder is for rank 0 alone.
  if (const int rank = job.devices.machines->rank(); rank > 0)
    return temporary_folder(job) / fmt::format("{}-rank-{}", name, rank);
  return job.scratch.empty() ? job.output / "scratch" : job.scratch / name;
}

Workspace run_workspace(const Job& job, const Fingerprint& fingerprint) {
  const Scratch scratch(run_scratch_folder(job));
  if (job.streamed() != nullptr) return {scratch};  // Nothing says that it will give the same again.
  std::string text;
  for (const auto& [name, value] : data_part_of(fingerprint, job)) text += fmt::format("{} = {}\n", name, value);
  const auto add_stamps = [&](const Dataset& dataset) {
    if (dataset.fail_on_bad_record) text += "strict";
    for (const Side& side : dataset.sides) text += to_hex(side.stamp());
  };
  std::ranges::for_each(job.data, add_stamps);
  if (std::ranges::any_of(job.data, &Dataset::exclude_held_out)) std::ranges::for_each(job.held_out, add_stamps);
  return {scratch, checksum(text)};
}

void find_held_out(const Job& job, Workspace& workspace) {
  if (std::exchange(workspace.knows_held_out, true)) return;
  HeldOutData& found = workspace.held_out;
  for (const Dataset& dataset : job.data) {
    if (dataset.hold_out == 0) continue;
    std::optional<HeldOutSplit> split = load_split(workspace, dataset);
    if (!split) {
      split = choose_split(job, workspace, dataset);
      if (workspace.identity) keep_split(workspace, dataset, *split);
    }
    found.splits.emplace(dataset.name, std::move(*split));
  }
  if (std::ranges::any_of(job.data, &Dataset::exclude_held_out)) found.fields = read_held_out_fields(job, workspace);
  find_record_hashes(job, workspace);
}

void find_record_hashes(const Job& job, Workspace& workspace) {
  for (const auto& [name, others] : job.dedup_against) {
    for (const std::string& other : others) {
      if (workspace.record_hashes.contains(other)) continue;
      const Dataset& dataset = *std::ranges::find(job.data, other, &Dataset::name);
      workspace.record_hashes[other] = std::make_shared<const Buckets>(read_record_hashes(job, workspace, dataset));
    }
  }
}

}  // namespace flowtrain
