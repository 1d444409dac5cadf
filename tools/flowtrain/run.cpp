#include "nodes/commands/train/run.h"

#include "nodes/commands/write/write_run.h"

#include "nodes/commands/feed/pipe_run.h"
#include "nodes/commands/plan/run.h"
#include "nodes/common/errors.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/signal_watcher.h"

namespace flowtrain {

int run_command(const JobSource& given, bool restart, const std::vector<std::string>& redo) {
  Interruption interruption;
  std::atomic<const char*> stopping = "stopping after this step, to save";
  const SignalWatcher watcher(interruption, [&] { log::info(stopping.load()); });
  const JobSource source = with_content(given);
  if (is_plan(source)) {
    stopping = "stopping the step";
    return run_plan(enter_plan(source), {restart, redo}, interruption);
  }
  if (!redo.empty()) throw UsageError("--redo names a step of a plan, and this is a job.\n  Use --restart.");
  FileSystem file_system;
  Job job = load_job(source);
  if (job.pipe || job.write) stopping = job.pipe ? stopping_the_trainer : "stopping, to save the place";
  if (job.pipe) return run_pipe_job(job, restart, interruption, file_system);
  const auto announce = [](const auto& outcome) {
    // The run is on disk, which a reader that has gone away does not undo.
    try {
      print(outcome.summary);
    } catch (const std::system_error& error) {
      log::warning(error.what());
    }
  };
  if (job.write) {
    const WriteOutcome outcome = run_write_job(job, restart, interruption, file_system);
    announce(outcome);
    return outcome.finished ? 0 : 128 + interruption.signal();
  }
  return run_job_on_ranks(std::move(job), restart, interruption, announce).finished ? 0 : 128 + interruption.signal();
}

}  // namespace flowtrain
