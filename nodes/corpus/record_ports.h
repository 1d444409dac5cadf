#pragma once

// The dedup and shuffle nodes receive and send their blocks through these ports.

#include "graph/oversize.h"
#include "graph/ports.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {

/// The two ends of a node that passes records on from a thread of its own.
struct RecordPorts {
  /// Thrown once the next node wants no more. Let it pass: it ends the node.
  class Enough : public std::exception {};

  graph::Inlet<RecordBlock> input;
  graph::Outlet<RecordBlock> output;
  graph::Oversize* oversize = nullptr;  ///< Null to bound nothing.

  /// Waits until the node may take up a huge record of this size. Send what is pending first.
  graph::Permit permit(size_t bytes) const {
    if (oversize == nullptr) return nullptr;
    if (graph::Permit given = oversize->take(output.stream().edge->from, memory_for_record(bytes))) return given;
    throw Enough();
  }

  /// Waits for the next block, and returns none at the input's end. Throws Enough once the next node wants no more.
  std::optional<RecordBlock> receive() const {
    std::optional<RecordBlock> block = input.next(output.unwanted());
    throw_if_unwanted();
    return block;
  }

  /// Throws Enough if the next node wants no more. Call it during long work that neither receives nor sends.
  /// Thread-safe.
  void throw_if_unwanted() const {
    if (output.unwanted().stop_requested()) throw Enough();
  }

  void send(RecordBlock block) const {
    block.trim();
    if (!output.put(std::move(block))) throw Enough();
  }
};

}  // namespace flowtrain
