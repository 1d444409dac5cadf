#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <vector>

namespace flowtrain::graph {

class Fiber;

/// A condition variable on which a node's body may wait, whether it runs on a thread or on a fiber. A fiber that waits
/// leaves its thread to other fibers. Thread-safe.
class Condition {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// Releases the lock until `ready` holds.
  template <class Ready>
  void wait(Lock& lock, const Ready& ready) {
    while (!ready()) sleep(lock, {});
  }

  /// Releases the lock until `ready` holds or `stop` is requested.
  template <class Ready>
  void wait(Lock& lock, const std::stop_token& stop, const Ready& ready) {
    const std::stop_callback wake(stop, [this] { notify_all(); });
    while (!ready() && !stop.stop_requested()) sleep(lock, stop);
  }

  void notify_all();

 private:
  void sleep(Lock& lock, const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable threads_;
  std::vector<Fiber*> fibers_;
};

}  // namespace flowtrain::graph
