#include "nodes/replicas/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "gpu/collective/host_collective.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"
#include "gpu/floats.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/replicas/side_by_side.h"

namespace flowtrain {
namespace {

constexpr std::string_view on = ": on";
constexpr std::string_view off = ": off";
constexpr const char* nccl = "nccl";

const gpu::AutomaticChoice& automatic_choice() {
  static const gpu::AutomaticChoice choice = gpu::choose_devices();
  return choice;
}

[[noreturn]] void refuse(const gpu::Device& device, const std::exception& cause) {
  throw std::runtime_error(
      fmt::format("cannot train on {}: {}.\n  `flowtrain doctor` lists the devices, and "
                  "resources.devices = [\"cpu\"] trains without a GPU.",
                  device.name(), cause.what()));
}

/// The first failure of any rank, or nothing.
std::string any_failure(gpu::Machines& machines, const std::string& own) {
  const std::vector<std::string> all = machines.gather(own);
  const auto found = std::ranges::find_if_not(all, &std::string::empty);
  if (found == all.end()) return {};
  return machines.count() == 1 ? *found : machines.name(static_cast<int>(found - all.begin())) + ": " + *found;
}

bool is_off(const std::vector<std::string>& choices, const std::string& path) {
  return std::ranges::count(choices, path + std::string(off)) > 0;
}

/// `failure` is empty if it passed.
void note_verdict(const std::string& path, const std::string& failure, std::vector<std::string>& choices) {
  const bool was_on = std::erase(choices, path + std::string(on)) > 0;
  choices.push_back(path + std::string(failure.empty() ? on : off));
  if (failure.empty()) return;
  log::warning(fmt::format("the fast path {} is turned off, and a slower one does its work: {}", path, failure));
  if (was_on) log::warning("it was on at the checkpoint, so the run may round differently from an unbroken one");
}

/// The best that every GPU of the run has.
gpu::DType common_type(const DeviceOptions& options, const std::vector<gpu::Device>& devices) {
  if (options.precision || !devices.front().gpu) return options.precision.value_or(gpu::DType::f32);
  const bool all = std::ranges::all_of(devices, [](const gpu::Device& device) {
    return gpu::best_type(gpu::usable_gpu(*device.gpu)) == gpu::DType::bf16;
  });
  return any_failure(*options.machines, all ? "" : "fp32").empty() ? gpu::DType::bf16 : gpu::DType::f32;
}

/// Throws unless a sum of known values comes out right.
void try_collective(gpu::Backend& backend, gpu::Collective& collective, int64_t device, int64_t devices) {
  constexpr int64_t size = 1 << 12;
  const gpu::DeviceBuffer values(backend, gpu::DType::f32, size);
  gpu::upload_floats(backend, values.tensor(), std::vector(size, static_cast<float>(device + 1)));
  collective.start(values.tensor());
  collective.finish();
  const std::vector<float> sums = gpu::download_floats(backend, values.tensor());
  collective.check();
  if (sums != std::vector(size, static_cast<float>(devices * (devices + 1)) / 2))
    throw std::runtime_error("its sums are wrong");
}

/// Gives the failure, on which all ranks agree, or nothing.
std::string join_nccl(const DeviceOptions& options, std::span<gpu::Backend* const> backends,
                      std::vector<std::unique_ptr<gpu::Collective>>& collectives) {
  const auto together = [&](const std::function<void()>& attempt) {
    std::string failure;
    try {
      attempt();
    } catch (const std::runtime_error& error) {
      failure = error.what();
    }
    return any_failure(*options.machines, failure);
  };
  const DeviceRange range = device_range_of(options);
  const gpu::CudaPlugin& plugin = gpu::cuda_plugin();
  std::string id;
  std::string failure = together([&] {
    plugin.load_nccl();
    if (options.machines->leads()) id = plugin.new_nccl_id();
  });
  if (!failure.empty()) return failure;
  options.machines->share(id);
  const auto on_each = [&](const std::function<void(size_t)>& work) {
    return together([&] { side_by_side(backends.size(), work); });
  };
  collectives.resize(backends.size());
  failure = on_each([&](size_t index) {
    collectives[index] =
        plugin.join_nccl(*backends[index], {id, static_cast<int>(range.first + index), static_cast<int>(range.total),
                                            options.timeout, static_cast<int>(backends.size())});
  });
  if (!failure.empty()) return failure;
  return on_each([&](size_t index) {
    try_collective(*backends[index], *collectives[index], range.first + static_cast<int64_t>(index), range.total);
  });
}

}  // namespace

std::vector<gpu::Device> devices_of(const DeviceOptions& options) {
  return options.devices.empty() ? automatic_choice().devices : options.devices;
}

std::vector<std::string> device_labels(const DeviceOptions& options) {
  const std::vector<gpu::Device> devices = devices_of(options);
  std::vector<std::string> labels;
  labels.reserve(devices.size());
  for (const gpu::Device& device : devices) {
    labels.push_back(device.gpu            ? fmt::format("cuda{}", *device.gpu)
                     : devices.size() == 1 ? "cpu"
                                           : fmt::format("cpu{}", labels.size()));
  }
  return labels;
}

void require_devices(const DeviceOptions& options) {
  if (options.devices.empty() && !automatic_choice().unusable.empty()) {
    log::warning(
        fmt::format("THIS MACHINE'S GPU CANNOT BE USED, so training runs on the CPU, far slower: {}.\n  Fix that, "
                    "or set resources.devices = [\"cpu\"] to say that the CPU is meant.",
                    automatic_choice().unusable));
  }
  std::vector<std::string> names;
  for (const gpu::Device& device : devices_of(options)) names.push_back(device.name());
  if (options.devices.empty()) log::info(fmt::format("resources.devices is \"auto\": chose {}", listed(names)));

  for (const gpu::Device& device : devices_of(options)) {
    std::string lack;
    try {
      if (device.gpu && gpu::best_type(gpu::usable_gpu(*device.gpu)) != gpu::DType::bf16)
        lack = fmt::format("a GPU of sm_80 or later, and {} is none", device.name());
    } catch (const std::runtime_error& error) {
      refuse(device, error);
    }
    if (options.precision != gpu::DType::bf16) continue;
    if (!device.gpu) lack = gpu::cpu_lacks_for_bf16();
    if (!lack.empty())
      throw std::runtime_error(
          fmt::format("train.precision is \"bf16\", which needs {}.\n  Set it to \"auto\".", lack));
  }
}

std::vector<std::unique_ptr<gpu::Backend>> make_backends(const DeviceOptions& options, const gpu::JobShapes& shapes,
                                                         std::vector<std::string>& choices) {
  const std::vector<gpu::Device> devices = devices_of(options);
  gpu::OpenOptions common{.type = common_type(options, devices),
                          .shapes = shapes,
                          .plain_kernels = options.plain_kernels,
                          .notice = [](const std::string& text) { log::info(text); }};
  for (const std::string& choice : choices) {
    if (!choice.ends_with(off)) continue;
    common.turned_off.push_back(choice.substr(0, choice.size() - off.size()));
    log::info(fmt::format("the fast path {} stays off, as it was at the checkpoint", common.turned_off.back()));
  }
  const auto on_each = [&](const std::function<void(size_t, const gpu::OpenOptions&)>& work) {
    side_by_side(devices.size(), [&](size_t index) {
      gpu::OpenOptions own = common;
      own.device = devices[index];
      own.threads =
          static_cast<int>(std::max<size_t>(1, (options.threads + devices.size() - 1 - index) / devices.size()));
      try {
        work(index, own);
      } catch (const std::runtime_error& error) {
        refuse(own.device, error);
      }
    });
  };

  std::vector<std::vector<gpu::CheckResult>> verdicts(devices.size());
  on_each([&](size_t index, const gpu::OpenOptions& own) { verdicts[index] = gpu::check_device(own); });
  // A path that was on, and is not tried now, has no place in the next checkpoint.
  std::erase_if(choices, [&](const std::string& choice) {
    const auto names = [&](const gpu::CheckResult& verdict) { return choice.starts_with(verdict.check); };
    return choice.ends_with(on) && !choice.starts_with(nccl) && std::ranges::none_of(verdicts[0], names);
  });
  for (size_t check = 0; check < verdicts[0].size(); ++check) {
    std::string failure;
    for (const std::vector<gpu::CheckResult>& own : verdicts) {
      if (!own[check].passed) failure = own[check].detail;
    }
    failure = any_failure(*options.machines, failure);
    note_verdict(verdicts[0][check].check, failure, choices);
    if (!failure.empty()) common.turned_off.push_back(verdicts[0][check].check);
  }
  std::vector<std::unique_ptr<gpu::Backend>> backends(devices.size());
  on_each([&](size_t index, const gpu::OpenOptions& own) { backends[index] = gpu::open_device(own); });
  return backends;
}

DeviceRange device_range_of(const DeviceOptions& options) {
  const std::vector<std::string> counts = options.machines->gather(std::to_string(devices_of(options).size()));
  DeviceRange range{.total = 0};
  for (int rank = 0; rank < std::ssize(counts); ++rank) {
    if (rank == options.machines->rank()) range.first = range.total;
    range.total += std::stoll(counts[rank]);
  }
  return range;
}

std::vector<std::unique_ptr<gpu::Collective>> make_collectives(const DeviceOptions& options,
                                                               std::span<gpu::Backend* const> backends,
                                                               std::vector<std::string>& choices) {
  if (devices_of(options).front().gpu && !options.plain_kernels && !is_off(choices, nccl)) {
    std::vector<std::unique_ptr<gpu::Collective>> collectives;
    const std::string failure = join_nccl(options, backends, collectives);
    note_verdict(nccl, failure, choices);
    if (failure.empty()) return collectives;
    side_by_side(collectives.size(), [&](size_t index) { collectives[index].reset(); });
  }
  return gpu::make_host_collectives(backends, *options.machines);
}

}  // namespace flowtrain
