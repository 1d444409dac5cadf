#include "gpu/devices/cuda_loader.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "gpu/plugin_folder.h"

namespace flowtrain::gpu {
namespace {

namespace fs = std::filesystem;

const char* other_plugin() { return std::getenv("FLOWTRAIN_CUDA_PLUGIN"); }

bool has_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

bool has_nvidia_card() {
  std::error_code ignored;
  for (const auto& device : fs::directory_iterator("/sys/bus/pci/devices", ignored)) {
    // NVIDIA's vendor number, and the class of display and 3D controllers.
    if (first_word(device.path() / "vendor") == "0x10de" && first_word(device.path() / "class").starts_with("0x03"))
      return true;
  }
  return false;
}

const CudaPlugin& load() {
  const fs::path path = other_plugin() != nullptr ? other_plugin() : plugin_folder() / "libflowtrain_cuda.so";
  if (other_plugin() == nullptr && !has_driver()) {
    throw std::runtime_error("no NVIDIA driver is installed: libcuda.so.1 was not found");
  }
  if (!fs::exists(path)) {
    throw std::runtime_error(
        fmt::format("this flowtrain was built without the CUDA toolkit: there is no {}", path.string()));
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw std::runtime_error(fmt::format("a CUDA library is missing, or not on LD_LIBRARY_PATH: {}", dlerror()));
  }
  const auto entry = reinterpret_cast<decltype(&flowtrain_cuda_plugin)>(dlsym(library, "flowtrain_cuda_plugin"));
  const CudaPlugin* plugin = entry != nullptr ? entry(FLOWTRAIN_VERSION) : nullptr;
  if (plugin == nullptr) {
    throw std::runtime_error(fmt::format("{} is not the plugin of flowtrain {}.\n  Install both from one build",
                                         path.string(), FLOWTRAIN_VERSION));
  }
  return *plugin;
}

}  // namespace

bool may_have_gpu() { return other_plugin() != nullptr || has_driver() || has_nvidia_card(); }

const CudaPlugin& cuda_plugin() {
  static const CudaPlugin& plugin = load();
  return plugin;
}

}  // namespace flowtrain::gpu
