#include "nodes/commands/feed/pipe_run.h"

#include <fmt/core.h>

#include "nodes/commands/common/life_cycle.h"
#include "nodes/commands/common/profiles.h"
#include "nodes/commands/feed/piping.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/job/fingerprint.h"
#include "nodes/job/revision.h"
#include "nodes/store/checkpoints.h"
#include "nodes/store/metrics_file.h"

namespace flowtrain {
namespace {

constexpr std::string_view anew = "anew with --restart, or choose another folder with --set output=DIR.";

/// The sink of a job with a `[pipe]`.
class PipeSink final : public Sink {
 public:
  PipeSink(Interruption& interruption, FileSystem& file_system)
      : interruption_(interruption), file_system_(file_system) {}

  const Piping::End& end() const { return end_; }

  void restore(JobStart& start) override {
    const RunFolder& folder = *start.folder;
    start.job.observers.emplace_back([&folder](graph::Graph& graph) {
      show_live(graph, folder, [](graph::Profile profile) { return RunProfile{std::move(profile)}; });
    });
    load_state(start.job, folder);
    piping_.emplace(start.job, start.workspace, state_, interruption_,
                    Piping::Options{.save = [&] { file_system_.replace(folder.pipe_state(), to_json(state_)); },
                                    .add_metric = [&](const std::string& json) { metrics_->add(json); }});
  }

  bool has_work(JobStart& start) override {
    if (!piping_->already_finished()) return true;
    // A kill may have come between the state and the report.
    if (!std::filesystem::exists(start.folder->report())) {
      Report report{.status = "finished", .reason = "until"};
      count(start, report);
      start.folder->write_report(to_json(report));
    }
    end_.summary =
        fmt::format("already finished after {}: see {}\nA later `until` continues it, and --restart begins anew.",
                    counted(state_.position.records_before(), "record"), start.folder->report().string());
    return false;
  }

  void prepare(JobStart& start) override {
    file_system_.make_folder(start.folder->checkpoints());
    metrics_.emplace(start.folder->metrics(), state_.metrics_bytes);
    piping_->prepare();
  }

  Report consume(JobStart& start) override {
    using Reason = Piping::End::Reason;
    const auto keep_profile = [&] {
      if (piping_->profile()) start.profile = {.graph = *piping_->profile(), .job = signature_of(start.job)};
    };
    try {
      end_ = piping_->run();
    } catch (...) {
      keep_profile();
      throw;
    }
    keep_profile();
    piping_->log_profile();
    if (end_.failed()) return {.status = "failed", .reason = "trainer", .error = end_.summary};
    if (end_.reason == Reason::signal) return {.status = "interrupted", .reason = "signal"};
    return {.status = "finished", .reason = end_.reason == Reason::until ? "until" : "trainer"};
  }

  void count(const JobStart& start, Report& report) const override {
    report.data = accounts_by_name(start.job, state_.accounts);
    report.dropped_later = {{"bad_alignment", state_.bad_alignments}};
    report.fed = {.records = static_cast<int64_t>(state_.position.records_before()), .seconds = state_.seconds};
  }

 private:
  void load_state(Job& job, const RunFolder& folder) {
    if (!Checkpoints(file_system_, folder.checkpoints(), 0).steps().empty()) {
      throw UsageError(fmt::format("{} has the run of a [model].\n  Begin {}", job.output.string(), anew));
    }
    if (!std::filesystem::exists(folder.pipe_state())) return;
    PipeState saved = read_pipe_state(folder.pipe_state(), fmt::format("Begin {}", anew));
    if (saved.at_beginning()) return;
    keep_earlier_defaults(saved.fingerprint, job);
    if (const std::string changes = changes_since(saved, job); !changes.empty()) {
      throw UsageError(fmt::format("the job has changed since the state in {}:\n{}  Change it back to resume, begin {}",
                                   job.output.string(), changes, anew));
    }
    state_ = std::move(saved);
  }

  Interruption& interruption_;
  FileSystem& file_system_;
  PipeState state_;
  std::optional<MetricsFile> metrics_;
  std::optional<Piping> piping_;
  Piping::End end_;
};

}  // namespace

int run_pipe_job(const Job& job, bool restart, Interruption& interruption, FileSystem& file_system) {
  // Whatever can be refused is refused before the folder is touched.
  find_program(job.pipe->command[0]);
  Workspace none;
  const Feeder feeder(job, none, {});

  PipeSink sink(interruption, file_system);
  LifeCycle(job, sink, {.file_system = &file_system, .restart = restart}).run();
  (sink.end().failed() ? log::error : log::verbatim)(sink.end().summary);
  return sink.end().status;
}

}  // namespace flowtrain
