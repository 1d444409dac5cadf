#include "nodes/corpus/columnar/loader.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "gpu/plugin_folder.h"
#include "nodes/common/errors.h"

namespace flowtrain {
namespace {

struct LoadedArrow {
  const columnar::Plugin* plugin = nullptr;
  std::string fault;
};

LoadedArrow load_arrow() {
  const std::filesystem::path path = gpu::plugin_folder() / "libflowtrain_arrow.so";
  if (!std::filesystem::exists(path)) return {.fault = "there is no " + path.string()};
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.fault = fmt::format("that cannot be loaded: {}", dlerror())};
  const auto entry = reinterpret_cast<decltype(&flowtrain_arrow_plugin)>(dlsym(library, "flowtrain_arrow_plugin"));
  return {entry != nullptr ? entry(FLOWTRAIN_VERSION) : nullptr,
          path.string() + " is not that of flowtrain " FLOWTRAIN_VERSION};
}

}  // namespace

const columnar::Plugin& arrow_plugin(const std::string& purpose) {
  static const LoadedArrow loaded = load_arrow();
  if (loaded.plugin != nullptr) return *loaded.plugin;
  throw UsageError(
      fmt::format("{} takes the Arrow plugin, but {}.\n  With pip, install flowtrain again with its extra [arrow]. "
                  "With Debian's packages, install flowtrain-arrow. From the source, run tools/build, which fetches "
                  "Apache Arrow and builds the plugin, and install again.",
                  purpose, loaded.fault));
}

}  // namespace flowtrain
