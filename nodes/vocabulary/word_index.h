#pragma once

// Vocabularies look words up in this hash table.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// A quick hash of short text, for tables in memory. Nothing that is stored or ordered may depend on it.
inline uint64_t hash_word(std::string_view word) {
  const auto load = [&]<class Number>(Number number, size_t place) {
    std::memcpy(&number, word.data() + place, sizeof(number));
    return static_cast<uint64_t>(number);
  };
  const auto mix = [](uint64_t hash, uint64_t bytes) {
    const __uint128_t product = static_cast<__uint128_t>(hash ^ bytes) * 0x9e3779b97f4a7c15;
    return static_cast<uint64_t>(product ^ product >> 64);
  };
  const size_t size = word.size();
  uint64_t hash = size * 0xbf58476d1ce4e5b9;
  if (size > 8) {
    for (size_t place = 0; place + 8 < size; place += 8) hash = mix(hash, load(uint64_t{}, place));
    return mix(hash, load(uint64_t{}, size - 8));
  }
  if (size >= 4) return mix(hash, load(uint32_t{}, 0) << 32 | load(uint32_t{}, size - 4));
  if (size == 0) return 0;
  return mix(hash, load(uint8_t{}, 0) << 16 | load(uint8_t{}, size / 2) << 8 | load(uint8_t{}, size - 1));
}

/// Numbers distinct words from 0, in the order in which they come. It holds up to 4 GiB of text.
class WordIndex {
 public:
  static constexpr int32_t none = -1;

  int32_t size() const { return static_cast<int32_t>(starts_.size()) - 1; }
  std::string_view operator[](int32_t number) const {
    return {text_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

  /// The word's number, or `none`.
  int32_t find(std::string_view word) const { return slots_[place_of(word, hash_of(word))].number; }
  /// The word's number, which for a new word is the size so far.
  int32_t add(std::string_view word);

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t number = none;
  };

  static uint32_t hash_of(std::string_view word) { return static_cast<uint32_t>(hash_word(word)); }
  /// The word's slot, or the free one that it would take.
  size_t place_of(std::string_view word, uint32_t hash) const {
    for (size_t place = hash;; ++place) {
      place &= slots_.size() - 1;
      const Slot slot = slots_[place];
      if (slot.number == none || (slot.hash == hash && (*this)[slot.number] == word)) return place;
    }
  }

  std::string text_;
  std::vector<uint32_t> starts_{0};
  std::vector<Slot> slots_{16};  ///< Its size is a power of two, and it is at most half full.
};

}  // namespace flowtrain
