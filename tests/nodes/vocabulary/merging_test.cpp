// BPE's merges against a learner that counts every pair anew for each merge.

#include "nodes/vocabulary/bpe/merging.h"

#include <gtest/gtest.h>

#include <map>

#include "gpu/random.h"

namespace flowtrain::test {
namespace {

using MergedPairs = std::vector<std::pair<int32_t, int32_t>>;

MergedPairs merges_by_recounting(const std::vector<std::string>& texts) {
  std::vector<std::vector<int32_t>> words;
  words.reserve(texts.size());
  for (const std::string& text : texts) words.emplace_back(text.begin(), text.end());
  WordIndex tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.add(std::string(1, static_cast<char>(byte)));
  for (MergedPairs merges;;) {
    std::map<std::pair<int32_t, int32_t>, int> counts;
    for (const std::vector<int32_t>& word : words) {
      for (size_t place = 1; place < word.size(); ++place) ++counts[{word[place - 1], word[place]}];
    }
    if (counts.empty()) return merges;
    const auto [left, right] = merges.emplace_back(
        std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first);
    const int32_t token = tokens.add(std::string(tokens[left]).append(tokens[right]));
    for (std::vector<int32_t>& word : words) {
      for (int64_t place = 1; place < std::ssize(word); ++place) {
        if (word[place - 1] != left || word[place] != right) continue;
        word[place - 1] = token;
        word.erase(word.begin() + place);
      }
    }
  }
}

TEST(BpeMerges, AreThoseOfRecountingEvenInRunsOfOneLetter) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Random random(seed, "words");
    std::vector<std::string> words(1 + random.below(0, 30));
    std::vector<bpe::WordCounts> parts(2);
    for (size_t word = 0; word < words.size(); ++word) {
      for (uint64_t left = 1 + random.fork(word).below(0, 9); left > 0; --left)
        words[word] += static_cast<char>('a' + random.fork(word).below(left, 1 + seed % 3));
      parts[word % 2].add(words[word], 1);
    }
    MergedPairs found;
    for (const auto& [left, right, result] : bpe::learn_merges(parts, 9999, [](size_t /*bytes*/) {}).merges)
      found.emplace_back(left, right);
    ASSERT_EQ(found, merges_by_recounting(words)) << seed;
  }
}

}  // namespace
}  // namespace flowtrain::test
