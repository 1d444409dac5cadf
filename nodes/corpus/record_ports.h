#pragma once

#include "graph/ports.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {

/// The two ends of a node that passes records on from a thread of its own.
struct RecordPorts {
  /// Thrown once the next node wants no more. Let it pass: it ends the node.
  class Enough : public std::exception {};

  graph::Inlet<RecordBlock> input;
  graph::Outlet<RecordBlock> output;

  void send(RecordBlock block) const {
    block.trim();
    if (!output.put(std::move(block))) throw Enough();
  }
};

}  // namespace flowtrain
