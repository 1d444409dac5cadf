#include "nodes/training/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "nodes/common/log.h"

namespace flowtrain {
namespace {

constexpr std::string_view on = ": on";
constexpr std::string_view off = ": off";

const gpu::AutomaticChoice& automatic_choice() {
  static const gpu::AutomaticChoice choice = gpu::choose_device();
  return choice;
}

gpu::Device device_of(const DeviceOptions& options) {
  return options.device ? *options.device : automatic_choice().device;
}

[[noreturn]] void refuse(const gpu::Device& device, const std::exception& cause) {
  throw std::runtime_error(
      fmt::format("cannot train on {}: {}.\n  `flowtrain doctor` lists the devices, and "
                  "resources.devices = [\"cpu\"] trains without a GPU.",
                  device.name(), cause.what()));
}

}  // namespace

std::string device_label(const DeviceOptions& options) {
  std::string label = device_of(options).name();
  std::erase(label, ':');
  return label;
}

void require_devices(const DeviceOptions& options) {
  const gpu::Device device = device_of(options);
  if (!options.device && !automatic_choice().unusable.empty()) {
    log::warning(
        fmt::format("THIS MACHINE'S GPU CANNOT BE USED, so training runs on the CPU, far slower: {}.\n  Fix that, "
                    "or set resources.devices = [\"cpu\"] to say that the CPU is meant.",
                    automatic_choice().unusable));
  }
  if (!options.device) log::info(fmt::format("resources.devices is \"auto\": chose {}", device.name()));

  gpu::DType best = gpu::DType::f32;
  try {
    if (device.gpu) best = gpu::best_type(gpu::usable_gpu(*device.gpu));
  } catch (const std::runtime_error& error) {
    refuse(device, error);
  }
  if (options.precision == gpu::DType::bf16 && best != gpu::DType::bf16) {
    throw std::runtime_error(fmt::format(
        "train.precision is \"bf16\", which needs a GPU of sm_80 or later, and {} is none.\n  Set it to \"auto\".",
        device.name()));
  }
}

std::vector<std::unique_ptr<gpu::Backend>> make_backends(const DeviceOptions& options, const gpu::JobShapes& shapes,
                                                         std::vector<std::string>& choices) {
  gpu::OpenOptions wanted{.device = device_of(options),
                          .threads = options.threads,
                          .type = options.precision,
                          .shapes = shapes,
                          .plain_kernels = options.plain_kernels,
                          .notice = [](const std::string& text) { log::info(text); }};
  const std::vector<std::string> before = choices;
  std::erase_if(choices, [](const std::string& choice) { return !choice.ends_with(off); });
  for (const std::string& choice : choices) {
    wanted.turned_off.push_back(choice.substr(0, choice.size() - off.size()));
    log::info(fmt::format("the fast path {} stays off, as it was at the checkpoint", wanted.turned_off.back()));
  }

  gpu::OpenedDevice opened;
  try {
    opened = gpu::open_device(wanted);
  } catch (const std::runtime_error& error) {
    refuse(wanted.device, error);
  }
  for (const gpu::Verdict& verdict : opened.verdicts) {
    choices.push_back(verdict.check + std::string(verdict.passed ? on : off));
    if (verdict.passed) continue;
    log::warning(fmt::format("the fast path {} is turned off, and a slower one does its work: {}", verdict.check,
                             verdict.detail));
    if (std::ranges::count(before, verdict.check + std::string(on)) > 0) {
      log::warning("it was on at the checkpoint, so the run may round differently from an unbroken one");
    }
  }
  std::vector<std::unique_ptr<gpu::Backend>> backends;
  backends.push_back(std::move(opened.backend));
  return backends;
}

}  // namespace flowtrain
