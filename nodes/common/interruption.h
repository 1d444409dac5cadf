#pragma once

// A run that is told to stop while it trains saves before it ends.

#include <atomic>
#include <stop_token>

namespace flowtrain {

/// Carries a stop signal to the train node. Thread-safe.
class Interruption {
 public:
  /// Notes the signal and requests a stop. Returns false while there is nothing to save, and the process may end at
  /// once. Only the first signal counts.
  bool request(int signal) {
    int none = 0;
    signal_.compare_exchange_strong(none, signal);
    source_.request_stop();
    return training_;
  }

  /// From now on, a signal waits for a save.
  void begin_training() { training_ = true; }

  /// From now on, a signal may end the process at once again.
  void end_training() { training_ = false; }

  /// The first signal that was received, or 0 if there was none.
  int signal() const { return signal_; }
  std::stop_token token() const { return source_.get_token(); }

 private:
  std::atomic<int> signal_ = 0;
  std::atomic<bool> training_ = false;
  std::stop_source source_;
};

}  // namespace flowtrain
