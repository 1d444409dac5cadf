#pragma once

// The MPI plugin uses this heartbeat to detect a dead rank.

#include <mpi.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "gpu/collective/machines.h"

namespace flowtrain::gpu::mpi {

/// Ends the run when a rank fails or falls silent. Rank 0 and each other rank hear from one another several times
/// within the patience, on threads that do nothing else, so a rank that is only slow is never taken for dead.
class Watch {
 public:
  /// All ranks make one together. `machines` must outlive it.
  Watch(const Machines& machines, double patience);

  void listen(const Machines::Listener& listener);
  /// Has the next tick tell the other ranks of a signal, through rank 0.
  void pass_on_signal(int signal) { signal_ = signal; }
  void hear_signals(const std::function<void(int)>& hear);
  /// Ends every rank with `status`. Rank 0 reports `cause` if it still can, and otherwise this rank does.
  [[noreturn]] void fail(int status, const std::string& cause);

 private:
  void keep_watch(const std::stop_token& done);
  /// Reads the waiting messages, and zeroes each sender's entry in `silences`. A message of failure ends the run.
  void read_messages(std::vector<double>& silences);
  [[noreturn]] void end(int status, const std::string& message);

  const Machines& machines_;
  double patience_;
  MPI_Comm channel_ = MPI_COMM_NULL;
  std::mutex mutex_;
  Machines::Listener listener_;
  std::function<void(int)> hear_;
  std::atomic<int> signal_ = 0;
  std::jthread thread_;
};

}  // namespace flowtrain::gpu::mpi
