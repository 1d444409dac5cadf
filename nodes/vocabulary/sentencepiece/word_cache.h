#pragma once

// The SentencePiece and BPE encoders use this cache to avoid splitting a common word again.

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace flowtrain::pieces {

/// The splits of recent short words, in a table of fixed size that all threads share. None ever waits: a word has one
/// slot, and a slot that another thread is writing is a miss.
class WordCache {
 public:
  static constexpr size_t longest_word = 23;
  static constexpr size_t most_ids = 8;
  static constexpr size_t bytes = size_t{4} << 20;

  /// A word that is not empty, padded with zeros, and then its length.
  using Key = std::array<uint64_t, 3>;

  struct Split {
    std::array<int32_t, most_ids> ids{};  ///< Only as many ids as cover the word are used.
    float bound = 0;                      ///< The bound that `Splitter::split` returned.
  };

  /// Makes a word's key. It reads 24 bytes from the word's start, whatever its length.
  static Key key_of(std::string_view word) {
    static_assert(std::endian::native == std::endian::little);
    static constexpr auto masks = [] {
      std::array<Key, longest_word + 1> by_length{};
      for (size_t length = 0; length <= longest_word; ++length) {
        for (size_t byte = 0; byte < length; ++byte) by_length[length][byte / 8] |= uint64_t{0xff} << byte % 8 * 8;
      }
      return by_length;
    }();
    const auto part = [&](size_t index) {
      uint64_t eight = 0;
      std::memcpy(&eight, word.data() + 8 * index, 8);
      return eight & masks[word.size()][index];
    };
    return {part(0), part(1), part(2) | word.size() << 56};
  }

  bool find(const Key& key, Split& split) const {
    const Slot& slot = slots_[place_of(key)];
    const uint32_t version = slot.version.load(std::memory_order_acquire);
    if (((slot.key[0].load(relaxed) ^ key[0]) | (slot.key[1].load(relaxed) ^ key[1]) |
         (slot.key[2].load(relaxed) ^ key[2])) != 0) {
      return false;
    }
#pragma GCC unroll 8
    for (size_t index = 0; index < most_ids; ++index) split.ids[index] = slot.ids[index].load(relaxed);
    split.bound = slot.bound.load(relaxed);
    std::atomic_thread_fence(std::memory_order_acquire);
    return version % 2 == 0 && slot.version.load(relaxed) == version;
  }

  void store(const Key& key, const Split& split) {
    Slot& slot = slots_[place_of(key)];
    uint32_t version = slot.version.load(relaxed);
    if (version % 2 != 0 || !slot.version.compare_exchange_strong(version, version + 1, std::memory_order_acquire))
      return;
    std::atomic_thread_fence(std::memory_order_release);
    for (size_t index = 0; index < key.size(); ++index) slot.key[index].store(key[index], relaxed);
    for (size_t index = 0; index < most_ids; ++index) slot.ids[index].store(split.ids[index], relaxed);
    slot.bound.store(split.bound, relaxed);
    slot.version.store(version + 2, std::memory_order_release);
  }

 private:
  static constexpr std::memory_order relaxed = std::memory_order_relaxed;

  struct alignas(64) Slot {
    std::atomic<uint32_t> version;  ///< Odd while it is being written.
    std::atomic<float> bound;
    std::array<std::atomic<uint64_t>, 3> key;
    std::array<std::atomic<int32_t>, most_ids> ids;
  };
  static constexpr size_t slot_count = bytes / sizeof(Slot);

  static size_t place_of(const Key& key) {
    const uint64_t sum = key[0] * 0x9e3779b97f4a7c15 + key[1] * 0xbf58476d1ce4e5b9 + key[2] * 0x94d049bb133111eb;
    return (sum ^ sum >> 32) * 0x9e3779b97f4a7c15 >> (64 - std::countr_zero(slot_count));
  }

  std::vector<Slot> slots_ = std::vector<Slot>(slot_count);
};

}  // namespace flowtrain::pieces
