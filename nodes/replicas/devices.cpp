#include "nodes/replicas/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "gpu/collective/gradient_buckets.h"
#include "gpu/collective/host_collective.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/devices/cuda_loader.h"
#include "gpu/floats.h"
#include "nodes/common/errors.h"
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

/// `failure` is empty if it passed.
void note_verdict(const std::string& path, const std::string& failure, std::vector<std::string>& choices) {
  const bool was_on = std::erase(choices, path + std::string(on)) > 0;
  const bool was_off = std::erase(choices, path + std::string(off)) > 0;
  choices.push_back(path + std::string(failure.empty() ? on : off));
  if (!failure.empty())
    log::warning(fmt::format("the fast path {} is turned off, and a slower one does its work: {}", path, failure));
  if (failure.empty() ? was_off : was_on) {
    log::warning(
        fmt::format("the fast path {} was {} at the checkpoint, so the run may round differently from an unbroken one",
                    path, was_on ? "on" : "off"));
  }
}

bool slurm_gave_gpus() {
  return std::ranges::any_of(std::array{"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE"},
                             [](const char* name) {
                               const char* value = std::getenv(name);
                               return value != nullptr && *value != '\0' &&
                                      (value != std::string_view("0") || !std::string_view(name).ends_with("NODE"));
                             });
}

/// The best that every GPU of the run has.
gpu::DType common_type(const DeviceOptions& options, const std::vector<gpu::Device>& devices) {
  if (options.precision || !devices.front().gpu) return options.precision.value_or(gpu::DType::f32);
  const bool all = std::ranges::all_of(devices, [](const gpu::Device& device) {
    return gpu::best_type(gpu::usable_gpu(*device.gpu)) == gpu::DType::bf16;
  });
  return any_failure(*options.machines, all ? "" : "fp32").empty() ? gpu::DType::bf16 : gpu::DType::f32;
}

/// Throws unless each kind of call that the run will make gives the right result for known values. NCCL chooses its
/// protocol by size, so it tries a small row, and one of a bucket's size.
void try_collective(gpu::Backend& backend, gpu::Collective& collective, const gpu::DevicePlace& place,
                    const gpu::Tensor& room, bool has_owners) {
  // The first and the last device give a term, so that the sum is exact in bf16 too.
  const auto term = static_cast<float>((place.index == 0 ? 1 : 0) + (place.index == place.count - 1 ? 2 : 0));
  for (const int64_t wanted : {256 * place.count, gpu::GradientBuckets::usual_bytes / 4}) {
    const int64_t size = std::min(wanted, room.cols) / place.count * place.count;
    if (size == 0) continue;
    const gpu::Tensor values = room.slice(0, 1, size);
    const auto expect_sums = [&](const std::function<void()>& start) {
      gpu::upload_floats(backend, values, std::vector(size, term));
      start();
      collective.finish();
      const std::vector<float> sums = gpu::download_floats(backend, values);
      collective.check();
      if (sums != std::vector(size, 3.0F)) throw std::runtime_error("its sums are wrong");
    };
    expect_sums([&] { collective.start(values); });
    for (const gpu::Owner owner : {gpu::Owner{}, gpu::Owner{place.count - 1}}) {
      if (!has_owners) break;
      expect_sums([&] {
        collective.start_reduce(values, owner);
        collective.start_gather(values, owner);
      });
    }
  }
}

/// Gives the failure, on which all ranks agree, or nothing.
std::string join_nccl(const DeviceOptions& options, std::span<gpu::Backend* const> backends, const CollectiveUse& use,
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
                                            options.timeout, static_cast<int>(backends.size()), options.narrow_sums});
  });
  if (!failure.empty()) return failure;
  return on_each([&](size_t index) {
    try_collective(*backends[index], *collectives[index], {range.first + static_cast<int64_t>(index), range.total},
                   use.gradients[index], use.has_owners);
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
  if (options.devices.empty() && !automatic_choice().devices.front().gpu && slurm_gave_gpus()) {
    const std::string& cause = automatic_choice().unusable;
    throw std::runtime_error(fmt::format(
        "Slurm has given this job GPUs, but none can be used: {}.\n  Fix that, or set resources.devices = [\"cpu\"] to "
        "say that the CPU is meant.",
        cause.empty() ? "this process sees none" : cause));
  }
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
    if (device.gpu && options.precision == gpu::DType::i8) {
      throw UsageError(
          fmt::format("precision int8: it is for the CPU, and the device is {}.\n  Leave it out, or set "
                      "resources.devices = [\"cpu\"].",
                      device.name()));
    }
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
  // A path that is not tried now, has no place in the next checkpoint.
  std::erase_if(choices, [&](const std::string& choice) {
    const auto names = [&](const gpu::CheckResult& verdict) { return choice.starts_with(verdict.check); };
    return !choice.starts_with(nccl) && std::ranges::none_of(verdicts[0], names);
  });
  for (size_t check = 0; check < verdicts[0].size(); ++check) {
    const std::string& path = verdicts[0][check].check;
    std::string failure;
    std::string objection;
    for (const std::vector<gpu::CheckResult>& own : verdicts) {
      if (!own[check].passed) failure = own[check].detail;
      if (own[check].unused) objection = own[check].detail;
    }
    failure = any_failure(*options.machines, failure);
    objection = any_failure(*options.machines, objection);
    if (failure.empty() && !objection.empty()) {
      log::info(objection);
      std::erase_if(choices, [&](const std::string& choice) { return choice.starts_with(path); });
    } else {
      note_verdict(path, failure, choices);
    }
    if (!failure.empty() || !objection.empty()) common.turned_off.push_back(path);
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
                                                               const CollectiveUse& use,
                                                               std::vector<std::string>& choices) {
  if (devices_of(options).front().gpu && !options.plain_kernels) {
    std::vector<std::unique_ptr<gpu::Collective>> collectives;
    const std::string failure = join_nccl(options, backends, use, collectives);
    note_verdict(nccl, failure, choices);
    if (!failure.empty()) side_by_side(collectives.size(), [&](size_t index) { collectives[index].reset(); });
    for (size_t index = 0; index < backends.size(); ++index) backends[index]->zero(use.gradients[index]);
    if (failure.empty()) return collectives;
  }
  return gpu::make_host_collectives(backends, *options.machines, options.narrow_sums);
}

}  // namespace flowtrain
