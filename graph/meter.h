#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

namespace flowtrain::graph {

/// Counts a node's items, and divides its workers' time between work and the reason for idling. Thread-safe.
class Meter {
 public:
  /// Why a worker with no work has none.
  enum class Idle : std::uint8_t { not_running, starved, blocked };

  /// Times are in seconds, averaged over the workers.
  struct Reading {
    uint64_t items = 0;
    uint64_t bytes = 0;
    double busy = 0;
    double starved = 0;
    double blocked = 0;
  };

  /// Counts one more worker as busy while it lives, or with -1, one fewer.
  class Scope {
   public:
    explicit Scope(Meter& meter, int change = 1) : meter_(meter), change_(change) { meter_.add_busy(change_); }
    ~Scope() { meter_.add_busy(-change_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Meter& meter_;
    int change_;
  };

  explicit Meter(int workers) : workers_(workers) {}

  void idle_as(Idle reason);
  void count(size_t bytes);
  Reading read();

 private:
  void add_busy(int change);
  void settle();

  std::mutex mutex_;
  int workers_;
  int busy_workers_ = 0;
  Idle idle_ = Idle::not_running;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
  Reading reading_;
};

}  // namespace flowtrain::graph
