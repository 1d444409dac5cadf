#include "nodes/job/run.h"

#include "nodes/job/pipe_run.h"
#include "tools/flowtrain/commands.h"
#include "tools/flowtrain/signal_watcher.h"

namespace flowtrain {

int run_command(const JobSource& source, bool restart) {
  Interruption interruption;
  std::atomic<bool> piped = false;
  const SignalWatcher watcher(interruption,
                              [&] { log::info(piped ? stopping_the_trainer : "stopping after this step, to save"); });
  FileSystem file_system;
  const Job job = load_job(source);
  piped = job.pipe.has_value();
  if (job.pipe) return run_pipe_job(job, restart, interruption, file_system);
  const RunOutcome outcome = run_job(job, restart, interruption, file_system);
  // The run is on disk, which a reader that has gone away does not undo.
  try {
    print(outcome.summary);
  } catch (const std::system_error& error) {
    log::warning(error.what());
  }
  return outcome.finished ? 0 : 128 + interruption.signal();
}

}  // namespace flowtrain
