#pragma once

// A command takes its signals on one thread, which turns them into a request to stop.

#include <pthread.h>

#include <csignal>
#include <cstdlib>
#include <functional>
#include <thread>

#include "nodes/common/interruption.h"
#include "nodes/common/log.h"

namespace flowtrain {

inline constexpr const char* stopping_the_trainer = "saving, and stopping the trainer";

/// Blocks a signal in this thread, and in those that it makes from now on, so that it waits for a SignalWatcher.
inline void hold_signal(int signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

/// Passes SIGINT, SIGTERM, SIGUSR1 and SIGHUP to an Interruption while it lives. Make it before any other thread, since
/// a thread blocks the signals that its parent did.
class SignalWatcher {
 public:
  /// On its own thread, the watcher calls `announce` at the first signal that it passes on. If there is an `inquiry`,
  /// each SIGUSR1 calls that and is not passed on.
  SignalWatcher(Interruption& interruption, std::function<void()> announce, std::function<void()> inquiry = {}) {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGUSR1);
    // Under nohup SIGHUP must stay ignored, and a blocked signal never is.
    struct sigaction hang_up{};
    if (sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    thread_ = std::jthread([this, &interruption, announce = std::move(announce),
                            inquiry = std::move(inquiry)](const std::stop_token& done) {
      for (int signal = 0; sigwait(&signals_, &signal) == 0 && !done.stop_requested();) {
        if (signal == SIGUSR1 && inquiry) {
          inquiry();
          continue;
        }
        const bool first = interruption.signal() == 0;
        if (!interruption.request(signal)) std::_Exit(128 + signal);
        if (first) announce();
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

}  // namespace flowtrain
