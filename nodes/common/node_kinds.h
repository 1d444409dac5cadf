#pragma once

// This header describes what is true of every node of a kind. The keys of `[node.KIND]`, the memory budget and the
// profile's advice all come from the one table in node_kinds.cpp.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace flowtrain {

struct NodeKind {
  enum class Role : std::uint8_t {
    input,      ///< It sends blocks or batches on, so it has a buffer.
    training,   ///< It takes the steps on one device.
    recipient,  ///< It takes what the input or the training gives, and sends no data on.
  };

  std::string_view name;
  Role role = Role::input;
  /// The most workers that such a node has by default. More would only take memory. A kind with 1 can have no more.
  int useful_workers = 1;
  /// How many blocks of text one of the node's messages may weigh.
  size_t weight = 1;
  /// Whether the node holds a block of only one of its inputs at a time.
  bool one_input_at_a_time = false;
  /// Whether the node's inputs are each one dataset's, though its own blocks are of the whole mix.
  bool mixes = false;
  /// What to do when the node is the bottleneck. Empty where more workers are the cure.
  std::string_view advice;

  bool parallel() const { return useful_workers > 1; }
};

/// The built-in kinds, in the order of the graph.
std::span<const NodeKind> node_kinds();

/// The built-in kind of this name, or else the record that stands for a program's own nodes.
const NodeKind& node_kind(std::string_view name);

}  // namespace flowtrain
