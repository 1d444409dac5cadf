#pragma once

// This is the body of the decompress node, which turns a side's stored bytes into whole lines of text.

#include "graph/crew.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/convert/converter.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// What a side's decompress node works with. What it refers to must outlive it.
struct Decompression {
  const Dataset& dataset;
  const Side& side;
  BytesPool pool;
  MemoryBudget& budget;
  uint64_t window_bytes = 0;  ///< What is set aside for each worker's decoders. More is leased from the budget.
  Path scratch;               ///< The folder for members of archives that must wait for their turn.
  graph::Oversize& oversize;
  std::shared_ptr<convert::DefaultFields> default_fields = std::make_shared<convert::DefaultFields>();
};

/// Turns a task's StoredChunks into Chunks of their text, in UTF-8. A damaged file throws before its last part is
/// given, and so does one that is not text. Several threads may call it at once.
void decompress(const Decompression& node, graph::Crew::Task& task);

}  // namespace flowtrain
