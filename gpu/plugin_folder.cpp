#include "gpu/plugin_folder.h"

namespace flowtrain::gpu {
namespace {

namespace fs = std::filesystem;

fs::path& fallback_folder() {
  static fs::path folder;
  return folder;
}

}  // namespace

fs::path plugin_folder() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  const bool inside = folder.filename() == "flowtrain" && folder.parent_path().filename() == "lib";
  const fs::path beside = inside ? folder : folder.parent_path() / "lib" / "flowtrain";
  return fallback_folder().empty() || fs::exists(beside) ? beside : fallback_folder();
}

void also_seek_plugins_in(const fs::path& folder) { fallback_folder() = folder; }

}  // namespace flowtrain::gpu
