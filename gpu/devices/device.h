#pragma once

// Parses and prints the name of a device, as a job gives it.

#include <optional>
#include <string>
#include <string_view>

namespace flowtrain::gpu {

struct Device {
  std::optional<int> gpu;  ///< None for the CPU.

  /// "cpu" or "cuda:N"; none for anything else.
  static std::optional<Device> parse(std::string_view name);
  std::string name() const;
};

}  // namespace flowtrain::gpu
