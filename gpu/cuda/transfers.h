#pragma once

// Copies tensors between the host and a GPU, and zeroes them, in the order of the back end's stream.

#include <array>
#include <memory>
#include <vector>

#include "gpu/cuda/handles.h"

namespace flowtrain::gpu::cuda {

/// Copies to the device, through two pinned buffers that take turns. The host waits only when it comes back to a
/// buffer that the device has not yet emptied, which is many steps later.
class Uploader {
 public:
  /// With `second_stream`, bytes cross the bus while earlier kernels still run. They land in a device buffer, since
  /// those kernels may be using the destination, and `compute` moves them on.
  Uploader(cudaStream_t compute, bool second_stream);

  /// Queues a copy of `host` into `to`. `host` holds dense rows of the tensor's type, and is free again on return.
  void upload(const Tensor& to, const void* host);

 private:
  struct Stage {
    PinnedMemory host;
    DeviceMemory device;
    Event emptied;
  };

  void upload_piece(const Tensor& to, const void* host);

  cudaStream_t compute_;
  Stream copy_;
  Event copied_;
  std::array<Stage, 2> stages_;
  int64_t used_ = 0;  // The bytes in use in stages_[0].
};

/// Copies to the host, through pinned buffers that are kept for reuse.
class Downloader {
 public:
  explicit Downloader(cudaStream_t compute) : compute_(compute) {}

  /// Queues a copy of the tensor as it stands at this point in the stream, as dense rows. The result waits for it.
  Backend::Download download_later(const Tensor& from);

 private:
  struct Slot {
    PinnedMemory memory;
    size_t bytes = 0;
    Event filled;
  };

  cudaStream_t compute_;
  std::vector<std::shared_ptr<Slot>> slots_;  // One is free when no Download shares it.
};

void zero(cudaStream_t stream, const Tensor& tensor);

}  // namespace flowtrain::gpu::cuda
