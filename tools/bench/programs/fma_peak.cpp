// flowtrain-fma-peak: prints the rate of fused multiply-adds in fp32 on all cores at once, in FLOP/s. No product can be
// faster.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <vector>

#include "graph/cores.h"

namespace {

constexpr int64_t rounds = 20'000'000;
/// Enough independent sums to keep every unit busy, and few enough for the registers.
constexpr int chains = 12;

using Four [[gnu::vector_size(16)]] = float;
using Eight [[gnu::vector_size(32)]] = float;
using Sixteen [[gnu::vector_size(64)]] = float;

template <class Vector>
[[gnu::always_inline]] inline double spin() {
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  const volatile float unknown = 1e-9F;
  const Vector factor = Vector{} + unknown;
  Vector sums[chains];
  for (Vector& sum : sums) sum = Vector{} + unknown;
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  float total = 0;
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < lanes; ++lane) total += sum[lane];
  }
  return total > 0 ? 2.0 * lanes * chains * rounds : 0;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double spin_wide() { return spin<Sixteen>(); }
[[gnu::target("avx2,fma")]] double spin_narrow() { return spin<Eight>(); }
#endif

/// Returns how many operations it has done.
double work() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return spin_wide();
  if (__builtin_cpu_supports("fma")) return spin_narrow();
#endif
  return spin<Four>();
}

double rate() {
  std::vector<double> rates(flowtrain::graph::usable_cores());
  {
    std::vector<std::jthread> threads;
    threads.reserve(rates.size());
    for (double& own : rates) {
      threads.emplace_back([&own] {
        const auto start = std::chrono::steady_clock::now();
        own = work();
        own /= std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      });
    }
  }
  double all = 0;
  for (const double own : rates) all += own;
  return all;
}

}  // namespace

int main() {
  std::array<double, 9> rates{};
  std::ranges::generate(rates, rate);
  std::ranges::sort(rates);
  std::puts(fmt::format("{:.0f}", rates[rates.size() / 2]).c_str());
}
