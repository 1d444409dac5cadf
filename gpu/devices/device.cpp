#include "gpu/devices/device.h"

#include <charconv>

namespace flowtrain::gpu {

std::optional<Device> Device::parse(std::string_view name) {
  if (name == "cpu") return Device{};
  constexpr std::string_view prefix = "cuda:";
  if (!name.starts_with(prefix)) return std::nullopt;
  int index = -1;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), index);
  if (index < 0 || Device{index}.name() != name) return std::nullopt;
  return Device{index};
}

std::string Device::name() const { return gpu ? "cuda:" + std::to_string(*gpu) : "cpu"; }

}  // namespace flowtrain::gpu
