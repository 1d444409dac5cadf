#include "nodes/job/run.h"

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "nodes/common/log.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {
namespace {

/// Passes SIGINT and SIGTERM to an Interruption while it lives. Make it before any other thread, since a thread blocks
/// the signals that its parent did.
class SignalWatcher {
 public:
  explicit SignalWatcher(Interruption& interruption) {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    thread_ = std::jthread([this, &interruption](const std::stop_token& done) {
      for (int signal = 0; sigwait(&signals_, &signal) == 0 && !done.stop_requested();) {
        const bool first = interruption.signal() == 0;
        if (!interruption.request(signal)) std::_Exit(128 + signal);
        if (first) log::info("stopping after this step, to save");
      }
    });
  }

  ~SignalWatcher() {
    thread_.request_stop();
    pthread_kill(thread_.native_handle(), SIGINT);
  }

 private:
  sigset_t signals_{};
  std::jthread thread_;
};

}  // namespace

int run_command(const JobSource& source, bool restart) {
  Interruption interruption;
  const SignalWatcher watcher(interruption);
  FileSystem file_system;
  const RunOutcome outcome = run_job(load_job(source), restart, interruption, file_system);
  // The run is on disk, which a reader that has gone away does not undo.
  try {
    print(outcome.summary);
  } catch (const std::system_error& error) {
    log::warning(error.what());
  }
  return outcome.finished ? 0 : 128 + interruption.signal();
}

}  // namespace flowtrain
