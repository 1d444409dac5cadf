#include "nodes/commands/plan/run.h"
#include "nodes/commands/feed/pipe_run.h"
#include "nodes/commands/launch/launch.h"
#include "nodes/common/errors.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/signal_watcher.h"

namespace flowtrain {
namespace {

/// What `flowtrain run` was given: a plan, a job, or the reason why it is neither.
struct Work {
  std::optional<Plan> plan;
  std::optional<Job> job;
  std::exception_ptr failure;

  /// How long a rank may be silent. A plan takes the longest of its jobs' times.
  double patience() const {
    double longest = job ? job->devices.timeout : 0;
    for (const Step& step : plan ? std::span(plan->steps) : std::span<const Step>())
      longest = std::max(longest, step.timeout);
    return longest > 0 ? longest : DeviceOptions().timeout;
  }
};

/// A failure is kept for the other ranks to hear of, since it may be this node's alone.
Work read_work(const JobSource& given, bool has_redo) {
  Work work;
  try {
    const JobSource source = with_content(given);
    if (is_plan(source)) return {.plan = enter_plan(source)};
    if (has_redo) throw UsageError("--redo names a step of a plan, and this is a job.\n  Use --restart.");
    work.job = load_job(source);
  } catch (const std::exception&) {
    work.failure = std::current_exception();
  }
  return work;
}

}  // namespace

int run_command(const JobSource& given, bool restart, const std::vector<std::string>& redo) {
  Interruption interruption;
  std::atomic<const char*> stopping = "stopping after this step, to save";
  const SignalWatcher watcher(interruption, [&] { log::info(stopping.load()); });
  Work work = read_work(given, !redo.empty());
  if (work.job && work.job->pipe) {
    stopping = stopping_the_trainer;
    FileSystem file_system;
    return run_pipe_job(*work.job, restart, interruption, file_system);
  }
  Launch launch(interruption, work.patience());
  launch.agree(work.failure);
  int status = 0;
  if (work.plan) {
    stopping = "stopping the step";
    status = run_plan(*work.plan, {restart, redo}, interruption, launch);
  } else if (work.job) {
    if (work.job->write) stopping = "stopping, to save the place";
    const RunOutcome outcome = launch.run(std::move(*work.job), restart);
    // The run is on disk, which a reader that has gone away does not undo.
    try {
      if (launch.machines().leads()) print(outcome.summary);
    } catch (const std::system_error& error) {
      log::warning(error.what());
    }
    status = outcome.finished ? 0 : 128 + interruption.signal();
  }
  launch.finish();
  return status;
}

}  // namespace flowtrain
