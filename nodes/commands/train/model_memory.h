#pragma once

// These functions size a job's passes, and plan the memory that its model takes on each device.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gpu/replica/memory_plan.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// The tokens of a pass that takes a whole batch. `batch.tokens` does not count the source, which may well be longer.
int64_t tokens_of_one_pass(const gpu::ModelConfig& model, const BatchOptions& batch);
/// The tokens of a pass that takes one device's whole share of the job's largest batch.
int64_t tokens_of_one_share(const Job& job, int64_t devices);

struct PassSize {
  int64_t tokens = 0;
  bool recompute = false;
};

/// Returns the largest pass of up to `wanted` tokens that `fits`, or none if not even one sequence does. Left to
/// choose, it recomputes only where no pass fits otherwise, or with `keeps_size` where the wanted one does not.
std::optional<PassSize> fit_passes(const Job& job, int64_t wanted, bool keeps_size,
                                   const std::function<bool(const PassSize&)>& fits);

/// What a job's model needs on each of its devices.
struct ModelMemory {
  gpu::PlannedDevice device;
  int64_t devices = 1;
  bool sharded = false;
  PassSize pass;         ///< The one that a run would take, or the smallest if none fits.
  gpu::MemoryPlan plan;  ///< For that pass.
  /// Settings, in a job's words, that together would make the model fit. Empty if it fits, or if none would.
  std::vector<std::string> remedies;
  int64_t remedied_bytes = 0;

  /// Says what the model needs and what would help, in whole sentences.
  std::string describe() const;
};

/// The first of the job's devices on this machine. Throws if that is a GPU that cannot be used.
gpu::PlannedDevice device_to_plan_for(const Job& job);
/// Plans for `devices` devices like `device`, which need not be here. It reads no weights.
ModelMemory plan_model_memory(const Job& job, const gpu::Replica::Options& options, gpu::PlannedDevice device,
                              int64_t devices);

}  // namespace flowtrain
