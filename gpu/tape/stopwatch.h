#pragma once

// Measures a device's time, arithmetic and memory in training, for the profile.

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain::gpu {

class Backend;

enum class Phase : std::uint8_t { forward, backward, all_reduce, optimizer };
inline constexpr std::array<std::string_view, 4> phase_names{"forward", "backward", "exchange", "optimizer"};

/// What a device has done in training.
struct DeviceLoad {
  // In seconds of the device's own clock, summed over the steps that were timed.
  std::array<double, phase_names.size()> phases{};
  std::map<std::string_view, double> ops;

  double flops = 0;  ///< The operations of matrix products and attention, in all steps.
  int64_t peak_bytes = 0;
  int64_t free_bytes = 0;
};

/// Divides the time of some steps among their ops. Only `read` may be called from another thread than the device's.
class Stopwatch {
 public:
  explicit Stopwatch(Backend& backend) : backend_(backend) {}

  void begin_step();
  /// The work that was queued since the last lap was this op's. `op` must be a literal.
  void lap(std::string_view op, Phase phase);
  /// Ends a step, and counts `flops` in addition to those of the back end's matrix products.
  void end_step(double flops);
  /// Takes in the last timed step, and waits for the device if that is not done.
  void settle();

  DeviceLoad read() const;

 private:
  Backend& backend_;
  int64_t steps_ = 0;
  bool timing_ = false;
  double products_before_ = 0;
  std::vector<std::pair<std::string_view, Phase>> laps_;
  mutable std::mutex mutex_;
  DeviceLoad load_;
};

}  // namespace flowtrain::gpu
