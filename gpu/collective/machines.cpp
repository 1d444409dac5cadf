#include "gpu/collective/machines.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "gpu/plugin_folder.h"

namespace flowtrain::gpu {

long launched_ranks() {
  if (const char* wanted = std::getenv("FLOWTRAIN_MPI"); wanted != nullptr && wanted == std::string_view("0")) return 1;
  // SLURM_NTASKS would not do: a batch script has it too, with no srun.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return 1;
}

Machines& one_machine() {
  static Machines alone;
  return alone;
}

std::unique_ptr<Machines> join_machines(double patience) {
  const long launched = launched_ranks();
  if (launched <= 1) return nullptr;
  const auto refuse = [&](const std::string& cause, const char* way_out) {
    return std::runtime_error(fmt::format(
        "the launcher started {} ranks, but {}.\n  {}, or set FLOWTRAIN_MPI=0 if each is to run a job of its own.",
        launched, cause, way_out));
  };
  // Without a process manager's interface, Open MPI would abort with advice to rebuild it.
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (std::ranges::none_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"}, is_set))
    throw refuse("srun gave them no way to find each other", "Pass --mpi=pmix to srun");
  const std::filesystem::path path = plugin_folder() / "libflowtrain_mpi.so";
  if (!std::filesystem::exists(path))
    throw refuse("this flowtrain was built without Open MPI", "Build it with libopenmpi-dev");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // Open MPI's own plugins need its symbols.
  if (library == nullptr) throw refuse(fmt::format("Open MPI cannot be loaded: {}", dlerror()), "Install it");
  const auto entry = reinterpret_cast<decltype(&flowtrain_mpi_plugin)>(dlsym(library, "flowtrain_mpi_plugin"));
  std::unique_ptr<Machines> machines(entry != nullptr ? entry(FLOWTRAIN_VERSION, patience) : nullptr);
  if (!machines)
    throw refuse(path.string() + " is not the plugin of flowtrain " FLOWTRAIN_VERSION, "Install both from one build");
  if (machines->count() != launched)
    throw refuse(fmt::format("Open MPI connects only {}", machines->count()),
                 "Use Open MPI's mpirun or `srun --mpi=pmix`");
  return machines;
}

}  // namespace flowtrain::gpu
