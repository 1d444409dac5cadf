#pragma once

// Every random choice in flowtrain comes from this generator.

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace flowtrain {

/// A counter-based generator: a value is a function of (seed, purpose, position), and of nothing drawn before it.
/// The data's order, the first weights and dropout all come from here, so a change to it breaks every resume.
class Random {
 public:
  constexpr Random() = default;
  constexpr Random(uint64_t seed, std::string_view purpose) : key_(scramble(seed)) { *this = fork(purpose); }

  /// An independent generator for one part of the purpose, such as a dataset or an epoch.
  constexpr Random fork(uint64_t part) const { return Random(bits(part)); }
  constexpr Random fork(std::string_view name) const {
    Random result = fork(name.size());
    for (const char letter : name) result = result.fork(static_cast<unsigned char>(letter));
    return result;
  }

  /// 64 random bits. No two positions give the same bits.
  constexpr uint64_t bits(uint64_t position) const { return scramble(key_ ^ scramble(position)); }
  /// A uniform draw from [0, 1).
  constexpr double uniform(uint64_t position) const { return static_cast<double>(bits(position) >> 11) * 0x1p-53; }
  /// A uniform draw from [0, bound), for a bound far below 2^64.
  constexpr uint64_t below(uint64_t position, uint64_t bound) const { return bits(position) % bound; }

  template <class T>
  constexpr void shuffle(std::span<T> items) const {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left, left)]);
  }

 private:
  explicit constexpr Random(uint64_t key) : key_(key) {}

  /// The output function of SplitMix64, a bijection.
  static constexpr uint64_t scramble(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t key_ = 0;
};

}  // namespace flowtrain
