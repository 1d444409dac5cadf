#pragma once

// A plan says how much memory a replica needs on a device that need not be here. It runs the real model's worst pass on
// a back end that only counts, so it takes moments and no memory.

#include "gpu/replica/replica.h"

namespace flowtrain::gpu {

struct PlannedDevice {
  bool gpu = false;
  DType type = DType::f32;  ///< The compute type.
  int64_t memory = 0;
  std::optional<int> capability;  ///< None for a GPU that is not here.
  bool cudnn = false;             ///< Whether cuDNN's attention will run, and so needs its workspace.
};

/// Whether a save copies the state to the host's memory, to write it while training goes on. Otherwise training waits
/// while the state is written a piece at a time, which takes no memory.
bool saves_from_a_copy(int64_t snapshot_bytes, bool gpu, bool sharded);

/// One device's bytes.
struct MemoryPlan {
  int64_t weights = 0;  ///< The frozen weights, and the trained ones with their gradients and the optimizer's state.
  int64_t activations = 0;  ///< The largest pass.
  int64_t snapshot = 0;     ///< The copy that a save takes. It lies in the host's memory, so a GPU's plan has none.
  int64_t reserve = 0;      ///< The program, the driver and the libraries.
  bool fits = false;

  int64_t total() const { return weights + activations + snapshot + reserve; }
};

/// Plans for passes of `tokens` tokens a side, in sequences of `length`.
MemoryPlan plan_memory(Replica::Options options, const PlannedDevice& device, int64_t tokens, int64_t length,
                       bool recompute);

}  // namespace flowtrain::gpu
