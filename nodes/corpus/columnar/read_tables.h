#pragma once

// These are the bodies of a columnar dataset's read node, which takes the files' footers and divides their rows, and of
// its decompress node, whose workers each read and decode the columns of one slice.

#include "graph/crew.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/columnar/items.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// What the two nodes work with. What it refers to must outlive it.
struct TableReading {
  const Dataset& dataset;
  const columnar::Plugin& plugin;
  size_t block_bytes = 0;
  MemoryBudget& budget;
  uint64_t worker_bytes = 0;  ///< What is set aside for each worker's pages. More is leased from the budget.
  /// From the first slice whose decoding takes more than this, one worker reads the rest of the pass.
  uint64_t parallel_bytes = 0;
  Path scratch;  ///< The folder for temporary copies.
  graph::Oversize& oversize;
};

/// Makes one pass over the dataset's files. Each file's content, and not its name, tells Parquet from Arrow. It blocks,
/// so it needs a thread of its own. Returns false once the outlet wants no more.
bool slice_tables(const TableReading& reading, uint64_t epoch, const graph::Outlet<TableSlice>& outlet);

/// Turns a task's TableSlices into TableRows. A damaged file throws after the rows before the damage have been given.
/// Several threads may call it at once.
void decode_slices(const TableReading& reading, graph::Crew::Task& task);

}  // namespace flowtrain
