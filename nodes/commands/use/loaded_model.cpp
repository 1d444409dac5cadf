#include "nodes/commands/use/loaded_model.h"

#include <fmt/core.h>

#include "nodes/commands/train/model_setup.h"
#include "nodes/common/errors.h"
#include "nodes/common/text/wording.h"
#include "nodes/formats/saved_model.h"
#include "nodes/job/tables/tables.h"
#include "nodes/wiring/batches.h"

namespace flowtrain {
namespace {

/// Of a run's job, what makes its held-out sets and decodes them.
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

void read_shape_of_batches(Section& top, Job& job) {
  Section table = top.table("batch", {{"layout", "tokens", "sequences", "length", "too_long"}});
  BatchOptions& batch = job.batch;
  const bool learned = job.model->positions == gpu::ModelConfig::Positions::learned;
  const int64_t lanes = batch.whole_sequences();
  batch.length = table.integer("length", batch.length, 1, learned ? job.model->length : 1 << 20);
  // A stream's lanes change its score, so they stay as they were in training.
  const bool keeps_lanes = batch.layout == BatchOptions::Layout::stream && !table.has("layout") && !table.has("tokens");
  batch.sequences = table.integer("sequences", keeps_lanes ? lanes : BatchOptions::no_limit, 1, BatchOptions::no_limit);
  batch.tokens = table.integer(
      "tokens",
      keeps_lanes ? std::min<int64_t>(batch.sequences * batch.length, 1 << 28) : std::max<int64_t>(batch.length, 4096),
      batch.length, 1 << 28);
  batch.sortagrad = 0;
  if (table.has("too_long")) batch.too_long = read_too_long(table);
  const bool pairs =
      std::ranges::any_of(job.held_out, [](const Dataset& set) { return set.field_count() != 1 && !set.split_off; });
  if (pairs) batch.layout = BatchOptions::Layout::sentences;
  if (!table.has("layout")) return;
  batch.layout = read_layout(table, "", job);
  if (pairs && batch.joins_records()) table.fail("layout", "it would join one pair to the next.\n  Remove it.");
}

Job job_for(const LoadedModel::Options& options, const SavedModel& saved) {
  JobSource source = options.changes;
  source.content = options.own_sets ? held_out_part(saved, options.only) : Setting{.place = options.run.string()};
  Job job{
      .file = saved.job_file, .model = saved.config, .vocabularies = saved.vocabulary_options, .batch = saved.batch};
  Section top(read_settings(source), "", {{"data", "valid", "test", "batch", "train", "validate", "resources", "node"}},
              job.resolved);
  read_datasets(top, job);
  read_shape_of_batches(top, job);
  Section train = top.table("train", {{"precision"}});
  read_precision(train, job);
  Section validate = top.table("validate", {{"beam", "tokenize"}});
  job.scoring.beam = static_cast<int>(validate.integer("beam", 1, 1, ScoringOptions::widest_beam));
  read_tokenize(validate, job.scoring);
  read_resources(top, job);
  return job;
}

}  // namespace

LoadedModel::LoadedModel(const Options& options) : LoadedModel(options, load_saved_model(options.run)) {}

LoadedModel::LoadedModel(const Options& options, SavedModel saved)
    : job_(job_for(options, saved)),
      vocabularies_(saved.vocabularies),
      replicas_(make_replicas_to_use(job_, saved)),
      decoder_(replicas_, vocabularies_, *job_.model, job_.batch.length),
      has_softmax_(saved.has_softmax) {}

bool LoadedModel::has_pairs() const {
  if (job_.model->is_elmo()) return false;
  return job_.model->has_source() || std::ranges::all_of(job_.held_out, [&](const Dataset& set) {
           const Dataset& origin = set.split_off ? *std::ranges::find(job_.data, set.name, &Dataset::name) : set;
           return origin.field_count() == 2;
         });
}

std::vector<std::vector<float>> LoadedModel::embed(std::span<const std::string> texts, bool carry_state) {
  const gpu::TokenBatch batch = batch_of(vocabularies_, Reading::spelling, texts);
  gpu::PackedTokens sentences;
  for (int64_t index = 0; index < batch.target.count(); ++index)
    sentences.add(batch.target[index].first(batch.target.length(index) - 1));
  return replicas_.first().embed(sentences, batch.words, carry_state);
}

void LoadedModel::keep_every_given_line() {
  for (Dataset& set : job_.held_out) {
    if (set.key() == "test.given") set.keep_empty = set.fail_on_bad_record = true;
  }
}

HeldOutSets LoadedModel::read_sets(const ScoringOptions& scoring) {
  if (!has_softmax_)
    throw UsageError(
        "these ELMo files have no softmax, so they give vectors but no scores.\n  Use `flowtrain embed`, or train a "
        "softmax with model.from.");
  job_.scoring = scoring;
  Workspace workspace = temporary_workspace(job_);
  find_held_out(job_, workspace);
  HeldOutSets sets(replicas_, decoder_, scoring);
  read_held_out_sets(
      job_, workspace, vocabularies_,
      [&](const std::vector<HeldOutInlet>& inlets, MemoryBudget& budget) { sets.take_in(inlets, budget); });
  return sets;
}

}  // namespace flowtrain
