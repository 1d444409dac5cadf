#pragma once

// The encoder uses a trie to find the pieces that a text begins with.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain::pieces {

/// Maps strings to ids, a byte at a time, as a double array: a node's children lie at its base plus their bytes.
class Trie {
 public:
  static constexpr int32_t none = -1;
  static constexpr int32_t root = 0;

  struct Key {
    std::string text;
    int32_t id = 0;
  };

  /// The keys are distinct, and none is empty.
  explicit Trie(std::vector<Key> keys);

  /// The node that `text` leads to from `node`, or `none`, which leads nowhere.
  int32_t follow(int32_t node, std::string_view text) const {
    for (size_t place = 0; place < text.size() && node != none; ++place) node = child(node, text[place]);
    return node;
  }
  /// The id of the key that ends at the node, or `none`.
  int32_t id_at(int32_t node) const { return node == none ? none : nodes_[node].id; }

  /// Calls `visit(id, length)` for each key that `text` begins with, from the shortest up.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    int32_t node = root;
    for (size_t length = 0; length < text.size() && (node = child(node, text[length++])) != none;) {
      if (nodes_[node].id != none) visit(nodes_[node].id, length);
    }
  }

 private:
  struct Node {
    int32_t parent = none;
    int32_t base = 0;
    int32_t id = none;
  };

  int32_t child(int32_t node, char byte) const {
    const int32_t next = nodes_[node].base + static_cast<uint8_t>(byte);
    return nodes_[next].parent == node ? next : none;
  }
  /// A base at which each of these bytes has a free node. `bytes` must ascend.
  int32_t find_base(std::span<const uint8_t> bytes);

  std::vector<Node> nodes_;  ///< The array goes on for 256 nodes past every base.
  int32_t first_free_ = 256;
};

}  // namespace flowtrain::pieces
