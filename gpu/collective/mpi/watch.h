#pragma once

#include <mpi.h>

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
  /// Has rank 0 say why, if it still can.
  [[noreturn]] void fail(int status, const std::string& cause);

 private:
  void keep_watch(const std::stop_token& done);
  /// Notes who was heard from.
  void read_messages(std::vector<double>& silences);
  [[noreturn]] void end(int status, const std::string& message);

  const Machines& machines_;
  double patience_;
  MPI_Comm channel_ = MPI_COMM_NULL;
  std::mutex mutex_;
  Machines::Listener listener_;
  std::jthread thread_;
};

}  // namespace flowtrain::gpu::mpi
