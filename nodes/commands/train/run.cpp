#include "nodes/commands/train/run.h"

#include <fmt/core.h>

#include "nodes/commands/train/model_setup.h"
#include "nodes/commands/train/profiles.h"
#include "nodes/commands/train/ranks.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/common/version.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/plan_warnings.h"
#include "nodes/job/refusals.h"
#include "nodes/job/revision.h"
#include "nodes/job/tables/tables.h"
#include "nodes/replicas/devices.h"
#include "nodes/store/report.h"
#include "nodes/store/run_folder.h"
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

/// Only rank 0 has an output folder.
class Run {
 public:
  /// `fell_back` if the start before this one ended with FallBack.
  Run(Job job, Interruption& interruption, FileSystem& file_system, bool fell_back)
      : job_(std::move(job)),
        distrusts_weights_(fell_back),
        interruption_(interruption),
        file_system_(file_system),
        machines_(*job_.devices.machines) {
    if (!machines_.leads()) return;
    checkpoints_.emplace(file_system, folder_.emplace(file_system, job_.output).checkpoints(), job_.keep_checkpoints);
  }

  RunOutcome run(bool restart) {
    std::string done_before = folder_ ? open_folder(restart) : "";
    machines_.share(done_before);
    if (!folder_) workspace_ = run_workspace(job_, fingerprint_of(job_));
    if (!done_before.empty()) {
      workspace_.scratch.clear();
      return {true, done_before};
    }
    try {
      if (folder_) begin_in_folder();
      share_state(machines_, state_);
      machines_.share_value(distrusts_weights_);
      if (!folder_ && state_.progress.steps > 0) {
        keep_earlier_defaults(state_.fingerprint, job_);
        workspace_ = run_workspace(job_, fingerprint_of(job_));
      }
      if (folder_) warn_of_schedule(job_.plan, state_);
      require_devices(job_.devices);
      prepare();
      return train();
    } catch (const Diverged& error) {
      std::string cause = error.what();
      if (error.at_start() && fall_back(cause)) throw FallBack();
      if (folder_) report_failure(cause);
      throw std::runtime_error(cause);
    } catch (const std::exception& error) {
      if (folder_) report_failure(error.what());
      throw;
    }
  }

 private:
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
      again = has_earlier && job_.streamed() == nullptr;
      if (!has_earlier)
        cause += fmt::format("\n  {} cannot train either, and no earlier checkpoint is left, so also pass --restart.",
                             checkpoints_->path_of(step).string());
    }
    machines_.share_value(again);
    return again;
  }

  /// Finds the state to go on from. If the job is already finished, gives the words for that.
  std::string open_folder(bool restart) {
    const std::optional<Path> previous = restart ? folder_->move_run_aside() : std::nullopt;
    if (std::filesystem::exists(folder_->pipe_state())) {
      throw UsageError(fmt::format(
          "{} has the run of a [pipe].\n  Begin anew with --restart, or choose another folder with --set output=DIR.",
          job_.output.string()));
    }
    std::vector<int64_t> damaged;
    resumed_ = checkpoints_->newest_whole(damaged);
    if (resumed_) state_ = resumed_->state().run;
    if (resumed_) keep_earlier_defaults(state_.fingerprint, job_);
    const Fingerprint fingerprint = fingerprint_of(job_);
    if (resumed_) check_unchanged(state_.fingerprint, fingerprint, stage_position_of(state_.cursor), job_.output);
    state_.fingerprint = fingerprint;
    workspace_ = run_workspace(job_, fingerprint);

    folder_->open_log();
    if (previous) log::info(fmt::format("moved the earlier run to {}", previous->string()));
    for (const int64_t step : damaged) checkpoints_->set_aside(step, "damaged");
    same_held_out_ = adopt_held_out_sets();
    if (same_held_out_ && job_.plan.finished(state_) && reports_finish(folder_->report(), state_.progress.steps)) {
      return fmt::format("already finished at step {}: see {}\n{} continues it, and --restart begins anew.\n",
                         state_.progress.steps, folder_->report().string(), way_on());
    }

    for (const Dataset& dataset : job_.data) {
      if (!resumed_ || dataset.stream() != Side::standard_input || job_.plan.finished(state_)) continue;
      throw UsageError(
          fmt::format("{}: standard input cannot resume, and {} has a run at step {}.\n  Begin anew with --restart, or "
                      "choose another folder with --set output=DIR.",
                      dataset.key(), job_.output.string(), state_.progress.steps));
    }

    return {};
  }

  void begin_in_folder() {
    distrusts_weights_ = (distrusts_weights_ || reports_divergence(folder_->report())) && resumed_ &&
                         checkpoints_->steps().front() < state_.progress.steps;
    folder_->remove_reports();
    machines_.listen([report = folder_->report()](const std::string& cause) { report_end(report, cause); });
    folder_->write_job(to_toml(job_.resolved));
    if (!resumed_) return;
    log::info(fmt::format("resuming from step {}", state_.progress.steps));
    if (same_held_out_) {
      checkpoints_->tidy(state_);
    } else {
      checkpoints_->replace_state(state_);
    }
  }

  /// What would let a finished run go on.
  std::string way_on() const {
    const std::string_view reason = job_.plan.end_reason(state_);
    if (reason != "until") return fmt::format("Another validate.{}", reason);
    return ends_curriculum(job_.plan.stages, state_.cursor.bookmark) ? "A later until for its last stage"
                                                                     : "A later train.until";
  }

  /// Returns whether they are the checkpoint's. A best score means nothing on other sets, or with no model to show.
  bool adopt_held_out_sets() {
    const std::string valid_before = std::exchange(state_.valid_sets, held_out_fingerprint(job_, "valid"));
    const std::string test_before = std::exchange(state_.test_sets, held_out_fingerprint(job_, "test"));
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

  /// Gets the held-out records, the vocabularies, and an epoch's length if the plan needs it.
  void prepare() {
    find_held_out(job_, workspace_);
    vocabularies_ = state_.progress.steps > 0 ? share_vocabularies(job_, resumed_ ? &*resumed_ : nullptr)
                                              : load_vocabularies(job_.vocabularies);
    const bool all_counted = !state_.accounts.empty() && std::ranges::all_of(state_.accounts, &Account::whole);
    if (vocabularies_.complete() && (all_counted || !job_.plan.needs_epoch_length())) return;

    Preparation found{.vocabularies = vocabularies_};
    const auto pipeline = wire_preparation(job_, workspace_, !vocabularies_.complete(), found);
    if (folder_)
      show_live(pipeline->graph(), *folder_, [](graph::Profile profile) { return RunProfile{std::move(profile)}; });
    pipeline->graph().run();
    prepare_profile_ = pipeline->graph().profile();
    update_accounts(state_.accounts, found.accounts);
    vocabularies_ = found.vocabularies;
  }

  RunOutcome train() {
    require_same_vocabularies(machines_, vocabularies_);
    Replicas replicas = make_replicas(job_, vocabularies_, state_);
    if (state_.progress.steps > 0) replicas.restore(resumed_ ? resumed_->snapshot() : gpu::Snapshot{});
    if (folder_ && !job_.plan.finished(state_)) checkpoints_->require_room(replicas.snapshot_bytes());
    std::optional<Scores> test;
    {
      std::optional<Metrics> metrics;
      if (folder_) metrics.emplace(*folder_, state_);
      const TextDecoder decoder(replicas, vocabularies_, *job_.model, job_.batch.length);
      HeldOutSets held_out(replicas, decoder, job_.scoring, interruption_.token());
      Trainer trainer(job_.plan, {state_, replicas, vocabularies_, held_out, folder_ ? &*checkpoints_ : nullptr,
                                  file_system_, folder_ ? &*metrics : nullptr, interruption_, distrusts_weights_});
      const auto pipeline =
          wire_training(job_, workspace_,
                        {&trainer, &vocabularies_, state_.cursor, state_.progress.steps, state_.accounts, &replicas});
      run_graph(pipeline->graph(), replicas);
      bleu_tokenizers_ = held_out.bleu_tokenizers();
      if (job_.plan.finished(state_) && !trainer.cut_short()) test = trainer.test();
    }

    const std::string reason(test ? job_.plan.end_reason(state_) : "");
    const bool finished = !reason.empty();
    if (reason == "target") log::info("stopped, as the metric has reached validate.target");
    if (reason == "patience") {
      log::info(fmt::format("stopped, after {} with no new best", counted(state_.trend.stalls, "validation")));
    }
    if (!finished && interruption_.signal() == 0)
      throw_stream_ended(job_, fmt::format("at step {}, which is saved", state_.progress.steps));
    if (finished) workspace_.scratch.clear();
    if (!folder_) return {finished};
    log::verbatim("\n" + flowtrain::describe(*profile_));
    if (finished) warn_if_worse_than_origin(job_.plan, state_);
    if (reason == "until") warn_of_unfinished_warmup(job_.plan, state_.progress);
    // The job has had that warning where its settings show as much.
    if (finished && state_.stages_begun < first_unreachable_stage(job_.plan))
      warn_of_unreached_stage(job_.plan, state_.stages_begun, true);
    write_reports({.status = finished ? "finished" : "interrupted",
                   .reason = finished ? reason : "signal",
                   .test = test.value_or(Scores())});
    if (!finished) {
      return {false,
              fmt::format("interrupted and saved at step {}: the same command resumes\n", state_.progress.steps)};
    }
    const double speed = static_cast<double>(state_.progress.tokens) / std::max(state_.train_seconds, 1e-9);
    return {true, fmt::format("finished {} in {}, at {} tokens/s\n{}{}model: {}\n",
                              counted(state_.progress.steps, "step"), format_duration(state_.progress.seconds),
                              grouped(std::llround(speed)), describe("valid", state_.best_scores),
                              describe("test", *test), linked_checkpoint(job_.output, "best").string())};
  }

  void run_graph(graph::Graph& graph, const Replicas& replicas) {
    const auto complete = [&](graph::Profile readings) {
      RunProfile profile{.graph = std::move(readings), .prepare = prepare_profile_, .job = signature_of(job_)};
      profile.add_devices(replicas.loads());
      return profile;
    };
    if (folder_) show_live(graph, *folder_, complete);
    graph.at_end([&] { profile_ = complete(graph.profile()); });  // For a run that fails.
    graph.run();
    replicas.settle_loads();
    profile_ = complete(graph.profile());
  }

  /// The report comes last, so that it vouches for all the rest.
  void write_reports(Report report) {
    report.run = &state_;
    report.data = accounts_by_name(job_, state_.accounts);
    report.dropped_later = {{"too_long", state_.too_long}, {"bad_alignment", state_.bad_alignments}};
    if (profile_) write_profile(job_, *folder_, file_system_, *std::exchange(profile_, std::nullopt), state_.accounts);
    report.bleu_tokenizers = bleu_tokenizers_;
    folder_->write_report(to_json(report));
  }

  void report_failure(const std::string& cause) {
    try {
      write_reports({.status = "failed", .reason = "error", .error = cause});
    } catch (const std::exception& error) {
      log::warning(error.what());  // The first failure is the one to pass on.
    }
  }

  Job job_;
  bool distrusts_weights_;
  Interruption& interruption_;
  FileSystem& file_system_;
  gpu::Machines& machines_;
  std::optional<RunFolder> folder_;
  std::optional<Checkpoints> checkpoints_;
  bool same_held_out_ = true;
  std::optional<Checkpoint> resumed_;
  RunState state_;
  Workspace workspace_;
  Vocabularies vocabularies_;
  std::optional<graph::Profile> prepare_profile_;
  std::optional<RunProfile> profile_;
  std::map<std::string, std::string> bleu_tokenizers_;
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
  refuse_impossible_training(job);
  wire_training(job, {}, {});  // Refuses too small a budget before any work.
  for (bool fell_back = false;; fell_back = true) {
    try {
      return Run(job, interruption, file_system, fell_back).run(restart && !fell_back);
    } catch (const FallBack&) {
      continue;
    }
  }
}

RunOutcome run_job_on_ranks(Job job, bool restart, Interruption& interruption,
                            const std::function<void(const RunOutcome&)>& announce) {
  const std::unique_ptr<gpu::Machines> machines = gpu::join_machines(job.devices.timeout);
  FileSystem file_system;
  RunOutcome outcome;
  try {
    if (machines) join_ranks(job, *machines, program_version());
    outcome = run_job(job, restart, interruption, file_system);
  } catch (const std::exception& error) {
    if (machines) machines->fail(dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1, error.what());
    throw;
  }
  if (job.devices.machines->leads()) announce(outcome);
  job.devices.machines->finish();
  return outcome;
}

}  // namespace flowtrain
