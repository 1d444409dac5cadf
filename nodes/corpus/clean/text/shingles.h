#pragma once

// Near-duplicates, and overlaps with held-out sets, are found by runs of words. The hashes here decide which records
// train, so they never change.

#include <cstdint>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Appends a hash of each word of a text, or of a chat's turns. Words are compared without case, accents or
/// punctuation, and all numbers are alike. In a script that has no spaces, each letter is a word.
void hash_words(std::string_view text, std::vector<uint64_t>& hashes);

/// Turns the hashes of words into a hash of each run of `length` of them. Fewer words than that leave none.
void join_into_shingles(std::vector<uint64_t>& hashes, size_t length);

/// Spreads every bit of a number over all 64.
inline uint64_t scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace flowtrain
