// flowtrain-gemm-peak: prints oneDNN's best fp32 matrix product rate on all cores, in FLOP/s.

#include <fmt/core.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <vector>

#include "gpu/random.h"

namespace {

/// The median of several products of that size.
double rate_at(int64_t size) {
  const int64_t stride = size + 16;  // Rows a power of two apart would share cache sets.
  std::vector<float> a(size * stride);
  const flowtrain::Random random(1, "operand");
  for (size_t i = 0; i < a.size(); ++i) a[i] = static_cast<float>(random.uniform(i) - 0.5);
  const std::vector<float> b = a;
  std::vector<float> c(a.size());

  std::array<double, 9> seconds{};
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    if (dnnl_sgemm('N', 'N', size, size, size, 1, a.data(), stride, b.data(), stride, 0, c.data(), stride) !=
        dnnl_success)
      return 0;
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return 2.0 * static_cast<double>(size * size * size) / seconds[seconds.size() / 2];
}

}  // namespace

int main() {
  const double peak = std::max({rate_at(768), rate_at(1536), rate_at(2304)});
  std::puts(fmt::format("{:.0f}", peak).c_str());
  return peak > 0 ? 0 : 1;
}
