#pragma once

// Under `mpirun` or `srun`, the processes of one command run its jobs together.

#include <optional>

#include "gpu/collective/machines.h"
#include "nodes/commands/common/run_outcome.h"
#include "nodes/common/interruption.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// This process's part in a command. Where no launcher has started other ranks, it is alone, and loads no MPI.
/// Every rank must make the same calls.
class Launch {
 public:
  /// Joins the other ranks, and from then on passes signals among them. A rank that is silent for `patience` seconds
  /// ends the command. `interruption` must outlive the launch.
  Launch(Interruption& interruption, double patience);
  ~Launch();
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  gpu::Machines& machines() const { return joined_ ? *joined_ : gpu::one_machine(); }

  /// Returns if no rank has a `failure`. Otherwise a process that is alone throws it, and ranks all exit with its
  /// status once rank 0 has logged it, with the name of the rank unless all have the same.
  void agree(const std::exception_ptr& failure, const std::string& context = "");
  /// Calls `work`. If that throws on one of several ranks, all of them end, and `context` begins the message.
  void guard(const std::function<void()>& work, const std::string& context = "") const;
  /// Runs a job that trains or writes, within a `guard`.
  RunOutcome run(Job job, bool restart, const std::string& context = "") const;
  /// Waits for the other ranks, and leaves them. No other call may follow it.
  void finish();

 private:
  Interruption& interruption_;
  std::unique_ptr<gpu::Machines> joined_;
  std::optional<std::stop_callback<std::function<void()>>> relay_;
};

}  // namespace flowtrain
