#pragma once

// All that the program knows of the CUDA back end. It is a shared library, because loading cuBLAS costs 75 ms and
// 200 MiB, and because the program must start where NVIDIA's libraries are absent.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gpu/backend.h"
#include "gpu/collective/collective.h"
#include "gpu/device_sizes.h"

namespace flowtrain::gpu {

/// The fast paths that a CUDA back end uses. Each has a plain twin, which computes the same without it.
struct FastPaths {
  bool upload_stream = false;  ///< Uploads on a second stream. Twin: one stream.
  bool cublaslt = false;       ///< Products with fused epilogues. Twin: cublasGemmEx and our kernels.
  bool cudnn = false;          ///< Fused attention, in bf16. Twin: our tiled attention.
};

struct CudaOptions {
  int device = 0;
  DType type = DType::f32;
  FastPaths fast;
  /// Batches whose longest sequence is shorter go to our attention, whose smaller tiles waste less on them.
  int64_t cudnn_min_length = 256;
  /// Hears why cuDNN declined a shape.
  std::function<void(const std::string&)> notice;
  /// The room in which a product widens a frozen matrix. A check lowers it, so that its small matrices take many parts.
  int64_t widening_bytes = GpuSizes::widening_bytes;
};

struct GpuInfo {
  std::string name;
  int capability = 0;  ///< 90 for sm_90.
  int64_t memory = 0;
  std::string uuid;  ///< The UUID's raw bytes. The same GPU may have other numbers in other processes.
  std::string lack;  ///< Why this build cannot run on it with this driver, or empty.
};

struct NcclOptions {
  std::string id;
  int rank = 0;  ///< This GPU's index among all the GPUs of a run.
  int ranks = 1;
  double patience = 300;     ///< In seconds: the longest that a start, or a step with its sums, may take.
  int ranks_here = 1;        ///< How many of the run's GPUs belong to this process.
  bool narrow_sums = false;  ///< Rows of f32 are summed in bf16.
};

class CudaPlugin {
 public:
  virtual ~CudaPlugin() = default;

  /// Throws, naming the cause, when the driver is missing or too old.
  virtual std::vector<GpuInfo> gpus() const = 0;
  /// One line for the driver and for each library.
  virtual std::vector<std::string> versions() const = 0;
  /// Throws when a fast path that `options` asks for cannot be had.
  virtual std::unique_ptr<Backend> open(const CudaOptions& options) const = 0;

  /// Loads NCCL, or throws with the cause.
  virtual void load_nccl() const = 0;
  /// Makes the id for `NcclOptions::id`. One GPU's process makes it, and all GPUs join with it.
  virtual std::string new_nccl_id() const = 0;
  /// Makes one GPU's collective, and waits for all the other GPUs to join. The back end must be this plugin's, and
  /// outlive the result.
  virtual std::unique_ptr<Collective> join_nccl(Backend& backend, const NcclOptions& options) const = 0;
};

}  // namespace flowtrain::gpu

/// The entry point of the CUDA plugin. Returns null unless the plugin was built with the program's version, since the
/// two share C++ types.
extern "C" __attribute__((visibility("default"))) const flowtrain::gpu::CudaPlugin* flowtrain_cuda_plugin(
    const char* program_version);
