#include "nodes/vocabulary/sentencepiece/trie.h"

#include <algorithm>

namespace flowtrain::pieces {

Trie::Trie(std::vector<Key> keys) : nodes_(512) {
  struct Branch {
    int32_t node;
    size_t depth;
    std::span<const Key> keys;  ///< Those that pass through the node.
  };
  std::ranges::sort(keys, {}, &Key::text);
  std::vector<Branch> pending{{root, 0, keys}};
  std::vector<uint8_t> bytes;
  while (!pending.empty()) {
    Branch branch = pending.back();
    pending.pop_back();
    for (; !branch.keys.empty() && branch.keys[0].text.size() == branch.depth; branch.keys = branch.keys.subspan(1)) {
      nodes_[branch.node].id = branch.keys[0].id;
    }
    if (branch.keys.empty()) continue;

    const auto byte_of = [&](const Key& key) { return static_cast<uint8_t>(key.text[branch.depth]); };
    bytes.clear();
    for (const Key& key : branch.keys) {
      if (bytes.empty() || bytes.back() != byte_of(key)) bytes.push_back(byte_of(key));
    }
    const int32_t base = find_base(bytes);
    nodes_[branch.node].base = base;
    for (const uint8_t byte : bytes) {
      const auto through = std::ranges::equal_range(branch.keys, byte, {}, byte_of);
      nodes_[base + byte].parent = branch.node;
      pending.push_back({base + byte, branch.depth + 1, {through.begin(), through.end()}});
    }
  }
}

int32_t Trie::find_base(std::span<const uint8_t> bytes) {
  // Holes far back are given up, so that building takes linear time.
  first_free_ = std::max(first_free_, static_cast<int32_t>(nodes_.size()) - 1024);
  const auto taken = [&](size_t node) { return node < nodes_.size() && nodes_[node].parent != none; };
  while (taken(first_free_)) ++first_free_;
  int32_t base = first_free_ - bytes[0];
  while (std::ranges::any_of(bytes, [&](uint8_t byte) { return taken(base + byte); })) ++base;
  nodes_.resize(std::max<size_t>(nodes_.size(), base + 256));
  return base;
}

}  // namespace flowtrain::pieces
