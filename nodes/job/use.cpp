#include "nodes/job/use.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/job/revision.h"
#include "nodes/job/tables/tables.h"
#include "nodes/store/saved_revision.h"

namespace flowtrain {
namespace {

const Choices use_tables{{"data", "valid", "test", "batch", "train", "validate", "resources", "node"}};

/// The part of a run's job that makes its held-out sets and decodes them.
Setting held_out_part(const SavedModel& saved, const std::string& only) {
  if (saved.job_file.empty()) {
    throw UsageError(fmt::format("{} has no job that names held-out sets.\n  Give --files, or --source and --target.",
                                 saved.folder.string()));
  }
  Setting job = read_settings({saved.job_file});
  Names sets;
  for (Setting& table : job.items) {
    std::erase_if(table.items, [&](const Setting& item) {
      if (table.key == "validate") return item.key != "beam" && item.key != "tokenize";
      const Setting* hold_out = item.find("hold_out");
      const bool splits = table.key == "data" && hold_out != nullptr && hold_out->real > 0;
      if (!splits && table.key != "valid" && table.key != "test") return true;
      sets.push_back((splits ? "valid" : table.key) + "." + item.key);
      return !only.empty() && only != sets.back();
    });
    for (Setting& dataset : table.items)
      std::erase_if(dataset.items, [](const Setting& item) { return item.key == "exclude_held_out"; });
  }
  std::erase_if(job.items, [](const Setting& table) { return table.items.empty(); });
  if (only.empty() || std::ranges::count(sets, only) > 0) return job;
  throw UsageError(
      fmt::format("--only {}: the run has no such set.\n  It has {}.", only, sets.empty() ? "none" : listed(sets)));
}

/// Has the JSON files of the command line read as chats, under the key that the run's own had.
void take_chat_key(const SavedModel& saved, Job& job) {
  const auto given = std::ranges::find(job.held_out, "test.given", &Dataset::key);
  if (given == job.held_out.end() || given->format != Dataset::Format::jsonl) return;
  const Setting own = read_settings({saved.job_file});
  const Setting* data = own.find("data");
  const Setting* fields = data != nullptr && !data->items.empty() ? data->items[0].find("fields") : nullptr;
  if (fields == nullptr || std::ranges::none_of(fields->items, names_a_chat, &Setting::text)) return;
  given->keys.clear();
  for (const Setting& field : fields->items) given->keys.push_back(field.text);
}

/// `pairs` says that some of the records to be read have two fields.
BatchOptions read_shape_of_batches(Section& top, const SavedModel& model, bool pairs) {
  Section table = top.table("batch", {{"layout", "tokens", "sequences", "length", "too_long", "mask_documents"}});
  BatchOptions batch = model.spec.batch;
  const int64_t most_tokens = model.config.most_tokens();
  const int64_t lanes = batch.whole_sequences();
  batch.length = table.integer("length", batch.length, 1, most_tokens != 0 ? most_tokens : 1 << 20);
  // A stream's lanes change its score, so they stay as they were in training.
  const bool keeps_lanes = batch.layout == BatchOptions::Layout::stream && !table.has("layout") && !table.has("tokens");
  batch.sequences = table.integer("sequences", keeps_lanes ? lanes : BatchOptions::no_limit, 1, BatchOptions::no_limit);
  batch.tokens = table.integer(
      "tokens",
      keeps_lanes ? std::min<int64_t>(batch.sequences * batch.length, 1 << 28) : std::max<int64_t>(batch.length, 4096),
      batch.length, 1 << 28);
  batch.sortagrad = 0;
  batch.mask_documents = table.flag("mask_documents", batch.mask_documents);
  if (table.has("too_long")) batch.too_long = read_too_long(table);
  if (pairs) batch.layout = BatchOptions::Layout::sentences;
  if (!table.has("layout")) return batch;
  batch.layout = read_layout(table, "", model.config);
  if (pairs && batch.joins_records()) table.fail("layout", "it would join one pair to the next.\n  Remove it.");
  return batch;
}

void read_machine(Section& top, Resources& resources) {
  Section train = top.table("train", {{"precision"}});
  read_precision(train, resources.devices);
  read_resources(top, resources);
}

}  // namespace

UseSettings read_use_settings(JobSource changes, const SavedModel& model) {
  changes.content = Setting{.place = model.folder.string()};
  std::vector<ResolvedKey> noted;
  Section top(read_settings(changes), "", use_tables, noted);
  Resources resources;
  read_machine(top, resources);
  return {resources.devices, read_shape_of_batches(top, model, false)};
}

Job load_reading_job(JobSource changes) {
  changes.content = Setting{.place = "the command line"};
  Job job;
  Section top(read_settings(changes), "", use_tables, job.resolved);
  read_datasets(top, job);
  for (Dataset& dataset : job.data) dataset.reads_chats = false;
  read_machine(top, job);
  return job;
}

Job load_scoring_job(JobSource changes, const SavedModel& model, bool own_sets, const std::string& only) {
  changes.content = own_sets ? held_out_part(model, only) : Setting{.place = model.folder.string()};
  Job job{.file = model.job_file, .model = model.config, .vocabularies = model.vocabulary_options};
  Section top(read_settings(changes), "", use_tables, job.resolved);
  read_datasets(top, job);
  const auto names_fields = [](const std::string& set) { return set.starts_with("test.given.fields"); };
  if (model.knows_chats && !model.job_file.empty() && std::ranges::none_of(changes.sets, names_fields))
    take_chat_key(model, job);
  prepare_for_chats(job, model.knows_chats || model.fingerprint.empty());
  if (!model.fingerprint.empty()) keep_earlier_tokens(revision_of(model.fingerprint), job);
  const auto has_pairs = [](const Dataset& set) { return set.field_count() != 1 && !set.split_off; };
  job.batch = read_shape_of_batches(top, model, std::ranges::any_of(job.held_out, has_pairs));
  Section validate = top.table("validate", {{"beam", "tokenize"}});
  job.scoring.beam = static_cast<int>(validate.integer("beam", 1, 1, ScoringOptions::widest_beam));
  read_tokenize(validate, job.scoring);
  read_machine(top, job);
  return job;
}

}  // namespace flowtrain
