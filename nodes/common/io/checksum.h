#pragma once

// These functions compute and print the checksums of stored data.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace flowtrain {

/// The 64-bit XXH3 of the pieces, end to end. Checkpoints store it, so it never changes.
uint64_t checksum(std::span<const std::string_view> pieces);
inline uint64_t checksum(std::string_view bytes) { return checksum({&bytes, 1}); }

/// Gives what `checksum` gives, of pieces that come one at a time.
class Checksummer {
 public:
  Checksummer();
  ~Checksummer();

  void add(std::string_view bytes);
  uint64_t sum() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes the value as sixteen lowercase hexadecimal digits.
std::string to_hex(uint64_t value);

/// Views the memory of a vector or array of numbers as bytes.
template <class Numbers>
std::string_view bytes_of(const Numbers& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(numbers[0])};
}

}  // namespace flowtrain
