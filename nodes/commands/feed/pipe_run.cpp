#include "nodes/commands/feed/pipe_run.h"

#include <fmt/core.h>

#include "nodes/commands/feed/piping.h"
#include "nodes/commands/train/profiles.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/revision.h"
#include "nodes/store/checkpoints.h"
#include "nodes/store/metrics_file.h"
#include "nodes/store/report.h"
#include "nodes/store/run_folder.h"

namespace flowtrain {
namespace {

constexpr std::string_view anew = "anew with --restart, or choose another folder with --set output=DIR.";

class PipeRun {
 public:
  PipeRun(Job job, FileSystem& file_system)
      : job_(std::move(job)), file_system_(file_system), folder_(file_system, job_.output) {
    job_.observers.emplace_back([this](graph::Graph& graph) {
      show_live(graph, folder_, [](graph::Profile profile) { return RunProfile{std::move(profile)}; });
    });
  }

  int run(bool restart, Interruption& interruption) {
    const std::optional<Path> previous = restart ? folder_.move_run_aside() : std::nullopt;
    load_state();
    Workspace workspace = run_workspace(job_, fingerprint_of(job_));
    Piping piping(job_, workspace, state_, interruption,
                  {.save = [&] { file_system_.replace(folder_.pipe_state(), to_json(state_)); },
                   .add_metric = [&](const std::string& json) { metrics_->add(json); }});
    folder_.open_log();
    if (previous) log::info(fmt::format("moved the earlier run to {}", previous->string()));
    if (piping.already_finished()) {
      workspace.scratch.clear();
      // A kill may have come between the state and the report.
      if (!std::filesystem::exists(folder_.report())) write_reports({.status = "finished", .reason = "until"}, piping);
      log::verbatim(
          fmt::format("already finished after {}: see {}\nA later `until` continues it, and --restart begins anew.",
                      counted(state_.position.records_before(), "record"), folder_.report().string()));
      return 0;
    }

    try {
      open_files();
      const Piping::End end = piping.run();
      if (state_.finished) workspace.scratch.clear();
      piping.log_profile();
      return conclude(end, piping);
    } catch (const std::exception& error) {
      try {
        write_reports({.status = "failed", .reason = "error", .error = error.what()}, piping);
      } catch (const std::exception& second) {
        log::warning(second.what());  // The first failure is the one to pass on.
      }
      throw;
    }
  }

 private:
  void load_state() {
    if (!Checkpoints(file_system_, folder_.checkpoints(), 0).steps().empty()) {
      throw UsageError(fmt::format("{} has the run of a [model].\n  Begin {}", job_.output.string(), anew));
    }
    if (!std::filesystem::exists(folder_.pipe_state())) return;
    PipeState saved = read_pipe_state(folder_.pipe_state(), fmt::format("Begin {}", anew));
    if (saved.at_beginning()) return;
    keep_earlier_defaults(saved.fingerprint, job_);
    if (const std::string changes = changes_since(saved, job_); !changes.empty()) {
      throw UsageError(fmt::format("the job has changed since the state in {}:\n{}  Change it back to resume, begin {}",
                                   job_.output.string(), changes, anew));
    }
    state_ = std::move(saved);
  }

  void open_files() {
    folder_.remove_reports();
    file_system_.make_folder(folder_.checkpoints());
    folder_.write_job(to_toml(job_.resolved));
    metrics_.emplace(folder_.metrics(), state_.metrics_bytes);
  }

  int conclude(const Piping::End& end, const Piping& piping) {
    using Reason = Piping::End::Reason;
    if (end.reason == Reason::trainer && end.status != 0) {
      write_reports({.status = "failed", .reason = "trainer", .error = end.summary}, piping);
      log::error(end.summary);
      return end.status;
    }
    write_reports({.status = end.reason == Reason::signal ? "interrupted" : "finished",
                   .reason = end.reason == Reason::signal  ? "signal"
                             : end.reason == Reason::until ? "until"
                                                           : "trainer"},
                  piping);
    log::verbatim(end.summary);
    return end.status;
  }

  /// The report comes last, so that it vouches for all the rest.
  void write_reports(Report report, const Piping& piping) {
    report.data = accounts_by_name(job_, state_.accounts);
    report.dropped_later = {{"bad_alignment", state_.bad_alignments}};
    report.fed = {.records = static_cast<int64_t>(state_.position.records_before()), .seconds = state_.seconds};
    if (piping.profile())
      write_profile(job_, folder_, file_system_, {.graph = *piping.profile(), .job = signature_of(job_)},
                    state_.accounts);
    folder_.write_report(to_json(report));
  }

  Job job_;
  FileSystem& file_system_;
  RunFolder folder_;
  PipeState state_;
  std::optional<MetricsFile> metrics_;
};

}  // namespace

int run_pipe_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system) {
  // What can be refused is, before the folder is touched.
  find_program(job.pipe->command[0]);
  Workspace none;
  const Feeder feeder(job, none, {});
  return PipeRun(job, file_system).run(restart, interruption);
}

}  // namespace flowtrain
