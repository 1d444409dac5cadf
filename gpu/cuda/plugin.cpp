// The entry point of the CUDA plugin.

#include "gpu/cuda/plugin.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "gpu/cuda/cuda_backend.h"
#include "gpu/cuda/fused_attention.h"
#include "gpu/cuda/nccl_collective.h"

namespace flowtrain::gpu::cuda {
namespace {

std::string cuda_version(int number) {
  return std::to_string(number / 1000) + "." + std::to_string(number % 1000 / 10);
}

int driver_version() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  return version;
}

/// Says why no kernel can start on a GPU, or nothing. Machine code runs on later chips of its own major version, and
/// PTX on any later chip whose driver is as new as the toolkit.
std::string lack_of_code(int capability, int driver) {
  const auto precedes = [&](int built) { return built > 0 && built <= capability; };
  const auto runs = [&](int built) { return precedes(built) && built / 10 == capability / 10; };
  const bool has_ptx = std::ranges::any_of(std::array{0, FLOWTRAIN_PTX}, precedes);
  if ((has_ptx && driver >= CUDART_VERSION) || std::ranges::any_of(std::array{0, FLOWTRAIN_MACHINE_CODE}, runs))
    return {};
  const std::string chip = std::to_string(capability);
  return "this build has no machine code for sm_" + chip +
         (has_ptx ? ", and a driver for CUDA " + cuda_version(driver) + " cannot compile the PTX of CUDA " +
                        cuda_version(CUDART_VERSION) + ". Update the driver, or build"
                  : ". Build") +
         " with -DCMAKE_CUDA_ARCHITECTURES=" + chip;
}

class Plugin final : public CudaPlugin {
 public:
  std::vector<GpuInfo> gpus() const override {
    const int driver = driver_version();
    if (driver == 0) throw std::runtime_error("no NVIDIA driver is installed");
    if (driver / 1000 < CUDART_VERSION / 1000) {
      throw std::runtime_error("the NVIDIA driver is too old: it is for CUDA " + cuda_version(driver) +
                               ", and flowtrain was built with CUDA " + cuda_version(CUDART_VERSION) +
                               ". Update the driver, or build with an older toolkit, from 12.0 on");
    }
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice) return {};
    check(status, "cudaGetDeviceCount");

    std::vector<GpuInfo> gpus;
    for (int device = 0; device < count; ++device) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
      gpus.push_back({properties.name, 10 * properties.major + properties.minor,
                      static_cast<int64_t>(properties.totalGlobalMem),
                      std::string(properties.uuid.bytes, sizeof(properties.uuid.bytes))});
      gpus.back().lack = lack_of_code(gpus.back().capability, driver);
    }
    return gpus;
  }

  std::vector<std::string> versions() const override {
    int runtime = 0;
    check(cudaRuntimeGetVersion(&runtime), "cudaRuntimeGetVersion");
    const size_t blas = cublasLtGetVersion();
    const auto available = [](const auto& version) -> std::string {
      try {
        return version();
      } catch (const std::exception& error) {
        return std::string("is not available: ") + error.what();
      }
    };
    const std::string cudnn = available([] { return sdpa_library().version(); });
    return {"driver for CUDA " + cuda_version(driver_version()), "CUDA runtime " + cuda_version(runtime),
            "cuBLAS " + std::to_string(blas / 10000) + "." + std::to_string(blas / 100 % 100) + "." +
                std::to_string(blas % 100),
            "cuDNN " + cudnn, "NCCL " + available(nccl_version)};
  }

  std::unique_ptr<Backend> open(const CudaOptions& options) const override {
    return make_cuda_backend(options, gpus().at(options.device));
  }

  void load_nccl() const override { nccl_version(); }
  std::string new_nccl_id() const override { return cuda::new_nccl_id(); }
  std::unique_ptr<Collective> join_nccl(Backend& backend, const NcclOptions& options) const override {
    return cuda::join_nccl(place_of(backend), options);
  }
};

}  // namespace
}  // namespace flowtrain::gpu::cuda

const flowtrain::gpu::CudaPlugin* flowtrain_cuda_plugin(const char* program_version) {
  static const flowtrain::gpu::cuda::Plugin plugin;
  return std::strcmp(program_version, FLOWTRAIN_VERSION) == 0 ? &plugin : nullptr;
}
