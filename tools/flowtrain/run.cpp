#include "nodes/commands/train/run.h"

#include "nodes/commands/feed/pipe_run.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/signal_watcher.h"

namespace flowtrain {

int run_command(const JobSource& source, bool restart) {
  Interruption interruption;
  std::atomic<bool> piped = false;
  const SignalWatcher watcher(interruption,
                              [&] { log::info(piped ? stopping_the_trainer : "stopping after this step, to save"); });
  FileSystem file_system;
  Job job = load_job(source);
  piped = job.pipe.has_value();
  if (job.pipe) return run_pipe_job(job, restart, interruption, file_system);
  const auto announce = [](const RunOutcome& outcome) {
    // The run is on disk, which a reader that has gone away does not undo.
    try {
      print(outcome.summary);
    } catch (const std::system_error& error) {
      log::warning(error.what());
    }
  };
  return run_job_on_ranks(std::move(job), restart, interruption, announce).finished ? 0 : 128 + interruption.signal();
}

}  // namespace flowtrain
