#include "nodes/commands/train/run.h"

#include <fmt/core.h>

#include "nodes/commands/common/life_cycle.h"
#include "nodes/commands/common/preparation.h"
#include "nodes/commands/common/profiles.h"
#include "nodes/commands/train/branch.h"
#include "nodes/commands/train/model_setup.h"
#include "nodes/commands/train/ranks.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/continuation.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/plan_warnings.h"
#include "nodes/job/refusals.h"
#include "nodes/job/revision.h"
#include "nodes/job/stage_reports.h"
#include "nodes/job/tables/tables.h"
#include "nodes/replicas/devices.h"
#include "nodes/store/report.h"
#include "nodes/store/run_folder.h"
#include "nodes/vocabulary/bpe/vocabulary.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {
namespace {

std::string describe(const std::string& role, const Scores& scores) {
  std::string text;
  for (const auto& [name, score] : scores) {
    text += fmt::format("{}.{}: {}\n", role, name, score.describe(", "));
  }
  return text;
}

/// For a run that ends from without, in the middle of whatever it does.
void report_end(const Path& report, const std::string& cause) try {
  log::error(cause);
  if (!std::filesystem::exists(report))
    FileSystem().replace(report, to_json(Report{.status = "failed", .reason = "error", .error = cause}));
} catch (const std::exception& error) {
  log::warning(error.what());
}

/// Ends a start whose checkpoint has been set aside, so that another begins from an earlier one.
struct FallBack {};

/// The sink of a job with a model. Only rank 0 has an output folder and checkpoints.
class TrainingSink final : public Sink {
 public:
  /// `fell_back` says that the start before this one ended with FallBack.
  TrainingSink(Interruption& interruption, FileSystem& file_system, bool fell_back)
      : distrusts_weights_(fell_back), interruption_(interruption), file_system_(file_system) {}

  const RunOutcome& outcome() const { return outcome_; }

  void restore(JobStart& start) override {
    Job& job = start.job;
    start_ = &start;
    if (!start.folder) return;
    if (std::filesystem::exists(start.folder->pipe_state())) {
      throw UsageError(fmt::format(
          "{} has the run of a [pipe].\n  Begin anew with --restart, or choose another folder with --set output=DIR.",
          job.output.string()));
    }
    Checkpoints& checkpoints = checkpoints_.emplace(file_system_, start.folder->checkpoints(), job.keep_checkpoints);
    if (!job.branch_from.empty() && checkpoints.steps().empty()) begin_branch(job, checkpoints);
    resumed_ = checkpoints.newest_whole(damaged_);
    if (resumed_) {
      check_own_branch(job, resumed_->state().run);
      state_ = continue_under(job, resumed_->state().run, "the checkpoint in " + job.output.string(), resume_way_out);
    } else {
      state_.fingerprint = fingerprint_of(job);
    }
    state_.spec = std::make_shared<const ModelSpec>(
        ModelSpec{*job.model, job.batch, state_.spec ? state_.spec->base : ModelSpec::Base()});
  }

  bool has_work(JobStart& start) override {
    std::string done_before = start.folder ? take_stock() : "";
    machines().share(done_before);
    outcome_ = {true, done_before};
    return done_before.empty();
  }

  void prepare(JobStart& start) override {
    Job& job = start.job;
    if (start.folder) begin_in_folder();
    share_state(machines(), state_);
    machines().share_value(distrusts_weights_);
    if (!start.folder && state_.progress.steps > 0) {
      keep_earlier_defaults(state_.fingerprint, job);
      start.workspace = run_workspace(job, fingerprint_of(job));
    }
    if (start.folder) warn_of_schedule(job.plan, state_);
    require_devices(job.devices);

    Preparation found;
    if (state_.progress.steps > 0) found.vocabularies = share_vocabularies(job, resumed_ ? &*resumed_ : nullptr);
    found.observe = [&](graph::Graph& graph) {
      if (start.folder)
        show_live(graph, *start.folder, [](graph::Profile profile) { return RunProfile{std::move(profile)}; });
    };
    const bool all_counted = !state_.accounts.empty() && std::ranges::all_of(state_.accounts, &Account::whole);
    prepare_profile_ = prepare_data(job, start.workspace, !all_counted && job.plan.needs_epoch_length(), found);
    update_accounts(state_.accounts, found.accounts);
    vocabularies_ = found.vocabularies;
    if (start.folder) write_learned_tokenizers(*start.folder);
  }

  Report consume(JobStart& /*start*/) override { return train(); }

  void fail(const std::exception& error, std::string& cause) override {
    const auto* diverged = dynamic_cast<const Diverged*>(&error);
    if (diverged != nullptr && diverged->at_start() && fall_back(cause)) throw FallBack();
  }

  void count(const JobStart& start, Report& report) const override {
    report.run = &state_;
    report.data = accounts_by_name(start.job, state_.accounts);
    report.dropped_later = {{"too_long", state_.too_long}, {"bad_alignment", state_.bad_alignments}};
    report.bleu_tokenizers = bleu_tokenizers_;
    report.samples = samples_;
    report.stages = stage_reports(start.job, state_);
  }

 private:
  const Job& job() const { return start_->job; }
  const std::optional<RunFolder>& folder() const { return start_->folder; }
  gpu::Machines& machines() const { return *job().devices.machines; }

  /// Sets aside the checkpoint that this start resumed, which cannot train, if there is an earlier one to try. Returns
  /// whether it did, and otherwise adds to the `cause` of the failure.
  bool fall_back(std::string& cause) {
    bool again = false;
    if (resumed_) {
      const int64_t step = resumed_->state().run.progress.steps;
      const std::vector<int64_t> saved = checkpoints_->steps();
      const bool has_earlier = saved.front() < step;
      for (const int64_t each : saved) {
        if (has_earlier && each >= step) checkpoints_->set_aside(each, "diverged");
      }
      again = has_earlier && job().streamed() == nullptr;
      if (!has_earlier)
        cause += fmt::format("\n  {} cannot train either, and no earlier checkpoint is left, so also pass --restart.",
                             checkpoints_->path_of(step).string());
    }
    machines().share_value(again);
    return again;
  }

  /// Looks at what the folder holds. If the job is already finished, it returns the words for that.
  std::string take_stock() {
    for (const int64_t step : damaged_) checkpoints_->set_aside(step, "damaged");
    same_held_out_ = adopt_held_out_sets();
    if (same_held_out_ && job().plan.finished(state_) && reports_finish(folder()->report(), state_.progress.steps)) {
      return fmt::format("already finished at step {}: see {}\n{} continues it, and --restart begins anew.\n",
                         state_.progress.steps, folder()->report().string(), way_on());
    }

    for (const Dataset& dataset : job().data) {
      if (!resumed_ || dataset.stream() != Side::standard_input || job().plan.finished(state_)) continue;
      throw UsageError(
          fmt::format("{}: standard input cannot resume, and {} has a run at step {}.\n  Begin anew with --restart, or "
                      "choose another folder with --set output=DIR.",
                      dataset.key(), job().output.string(), state_.progress.steps));
    }

    distrusts_weights_ = (distrusts_weights_ || reports_divergence(folder()->report())) && resumed_ &&
                         checkpoints_->steps().front() < state_.progress.steps;
    return {};
  }

  void begin_in_folder() {
    machines().listen([report = folder()->report()](const std::string& cause) { report_end(report, cause); });

    if (!resumed_) return;
    log::info(fmt::format("resuming from step {}", state_.progress.steps));
    if (same_held_out_) {
      checkpoints_->tidy(state_);
    } else {
      checkpoints_->replace_state(state_);
    }
  }

  void write_learned_tokenizers(RunFolder& run) const {
    for (const VocabularyOptions& options : job().vocabularies) {
      if (options.kind != VocabularyOptions::Kind::bpe || !options.file.empty()) continue;
      const Vocabulary& vocabulary =
          options.side == VocabularySide::source ? vocabularies_.source() : vocabularies_.target();
      run.write_tokenizer(options.key(), tokenizer_json_of(vocabulary));
    }
  }

  /// What would let a finished run go on.
  std::string way_on() const {
    const std::string_view reason = job().plan.end_reason(state_);
    if (reason != "until") return fmt::format("Another validate.{}", reason);
    const auto reached = [&](const Interval& end) { return end.reached(state_.progress); };
    return ends_curriculum(job().plan.stages, state_.cursor.bookmark) || std::ranges::none_of(job().plan.until, reached)
               ? "A later until for its last stage"
               : "A later train.until";
  }

  /// Returns whether they are the checkpoint's. A best score means nothing on other sets, or with no model to show.
  bool adopt_held_out_sets() {
    const std::string valid_before = std::exchange(state_.valid_sets, held_out_fingerprint(job(), "valid"));
    const std::string test_before = std::exchange(state_.test_sets, held_out_fingerprint(job(), "test"));
    const bool best_is_gone =
        state_.best_step != 0 && !std::filesystem::exists(checkpoints_->path_of(state_.best_step));
    if (valid_before == state_.valid_sets && !best_is_gone) return test_before == state_.test_sets;
    if (state_.best_step != 0) {
      log::warning(
          fmt::format("{}, so the next validation chooses the best checkpoint anew",
                      best_is_gone ? "the best checkpoint is gone" : "the validation sets or the metric changed"));
    }
    state_.best_step = state_.validated_step = 0;
    state_.best_scores.clear();
    if (valid_before != state_.valid_sets) {
      state_.trend = {.decays = state_.trend.decays};
      state_.origin_scores.clear();
    }
    return false;
  }

  Report train() {
    require_same_vocabularies(machines(), vocabularies_);
    Replicas replicas = make_replicas(job(), vocabularies_, state_);
    if (state_.progress.steps > 0) replicas.restore(resumed_ ? resumed_->snapshot() : gpu::LazySnapshot{});
    if (folder() && !job().plan.finished(state_)) checkpoints_->require_room(replicas.snapshot_bytes());
    std::optional<Scores> test;
    {
      std::optional<Metrics> metrics;
      if (folder()) metrics.emplace(*folder(), state_);
      const TextDecoder decoder(replicas, vocabularies_, *job().model, job().batch.length);
      HeldOutSets held_out(replicas, decoder, job().scoring, interruption_.token());
      Trainer trainer(job().plan, {state_, replicas, vocabularies_, held_out, folder() ? &*checkpoints_ : nullptr,
                                   file_system_, folder() ? &*metrics : nullptr, interruption_, distrusts_weights_});
      const auto pipeline =
          wire_training(job(), start_->workspace,
                        {&trainer, &vocabularies_, state_.cursor, state_.progress.steps, state_.accounts, &replicas});
      run_graph(pipeline->graph(), replicas);
      bleu_tokenizers_ = held_out.bleu_tokenizers();
      samples_ = trainer.samples();
      if (job().plan.finished(state_) && !trainer.cut_short()) test = trainer.test();
    }

    const std::string reason(test ? job().plan.end_reason(state_) : "");
    const bool finished = !reason.empty();
    if (reason == "target") log::info("stopped, as the metric has reached validate.target");
    if (reason == "patience") {
      log::info(fmt::format("stopped, after {} with no new best", counted(state_.trend.stalls, "validation")));
    }
    if (!finished && interruption_.signal() == 0)
      throw_stream_ended(job(), fmt::format("at step {}, which is saved", state_.progress.steps));
    const Report report{.status = finished ? "finished" : "interrupted",
                        .reason = finished ? reason : "signal",
                        .test = test.value_or(Scores())};
    outcome_ = {finished};
    if (!folder()) return report;
    log::verbatim("\n" + flowtrain::describe(*start_->profile));
    if (job().data.size() > 1) log::verbatim(flowtrain::describe(stage_reports(job(), state_)));
    if (finished) warn_if_worse_than_origin(job().plan, state_);
    if (reason == "until") warn_of_unfinished_warmup(job().plan, state_.progress);
    // The job has had that warning where its settings show as much.
    if (finished && state_.stages_begun < first_unreachable_stage(job().plan))
      warn_of_unreached_stage(job().plan, state_.stages_begun, true);
    outcome_.summary =
        finished ? summary_of(*test)
                 : fmt::format("interrupted and saved at step {}: the same command resumes\n", state_.progress.steps);
    return report;
  }

  std::string summary_of(const Scores& test) const {
    const double speed = static_cast<double>(state_.progress.tokens) / std::max(state_.train_seconds, 1e-9);
    return fmt::format("finished {} in {}, at {} tokens/s\n{}{}model: {}\n", counted(state_.progress.steps, "step"),
                       format_duration(state_.progress.seconds), grouped(std::llround(speed)),
                       describe("valid", state_.best_scores), describe("test", test),
                       linked_checkpoint(job().output, "best").string());
  }

  void run_graph(graph::Graph& graph, const Replicas& replicas) {
    const auto complete = [&](graph::Profile readings) {
      RunProfile profile{.graph = std::move(readings), .prepare = prepare_profile_, .job = signature_of(job())};
      profile.add_devices(replicas.loads());
      return profile;
    };
    if (folder()) show_live(graph, *folder(), complete);
    graph.at_end([&] { start_->profile = complete(graph.profile()); });  // For a run that fails.
    graph.run();
    replicas.settle_loads();
    start_->profile = complete(graph.profile());
  }

  JobStart* start_ = nullptr;
  RunOutcome outcome_;
  bool distrusts_weights_;
  Interruption& interruption_;
  FileSystem& file_system_;
  std::optional<Checkpoints> checkpoints_;
  std::vector<int64_t> damaged_;  ///< The steps of the checkpoints that are newer than `resumed_`.
  bool same_held_out_ = true;
  std::optional<Checkpoint> resumed_;
  RunState state_;

  Vocabularies vocabularies_;
  std::optional<graph::Profile> prepare_profile_;

  std::map<std::string, std::string> bleu_tokenizers_;
  std::string samples_;
};

}  // namespace

RunOutcome run_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system) {
  if (!job.model) {
    throw UsageError(job.file.string() +
                     ":1: the job has no [model] table, so there is nothing to train.\n  Add one, a [pipe] "
                     "for an outside trainer, or use `flowtrain feed` to see the records.");
  }
  if (restart && job.origin && is_own_checkpoint(job, *job.origin)) {
    throw UsageError(fmt::format(
        "model.from: --restart needs {}, which can no longer be read.\n  Put it back, or resume without --restart.",
        job.from.string()));
  }
  if (restart && !job.branch_from.empty() && is_own_checkpoint(job, {.folder = find_branch_point(job).folder()}))
    throw UsageError(
        "train.branch_from: it is in the job's own output folder, which --restart would move.\n  Choose another folder "
        "with --set output=DIR.");
  refuse_untrainable(job);
  for (bool fell_back = false;; fell_back = true) {
    try {
      TrainingSink sink(interruption, file_system, fell_back);
      LifeCycle(job, sink, {.file_system = &file_system, .restart = restart && !fell_back}).run();
      return sink.outcome();
    } catch (const FallBack&) {
      continue;
    }
  }
}

}  // namespace flowtrain
