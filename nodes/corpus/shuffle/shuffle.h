#pragma once

// These are the two bodies of the shuffle node. They use scratch, so they need a thread of their own.
//
// Both order records by hash(seed, dataset, epoch, record number), whatever their memory.

#include <functional>

#include "nodes/corpus/record_ports.h"
#include "nodes/corpus/scratch/scratch.h"
#include "nodes/corpus/source/pass_gate.h"

namespace flowtrain {

struct ShuffleOptions {
  static constexpr size_t least_memory = 64 << 10;

  const Dataset& dataset;
  const Scratch& scratch;
  uint64_t seed = 0;
  Epochs epochs;
  /// The place to begin at in the first epoch's order. The first blocks count the records before it as `skipped`.
  uint64_t first_record = 0;
  size_t block_bytes = 0;
  size_t memory = 0;
  /// Stands for the files and the settings that the records come from. With it, a global shuffle keeps its scratch for
  /// a later process, and uses what an earlier one kept.
  std::optional<uint64_t> identity;
  /// A global shuffle calls this once it has its records, or is sure not to need them. It may call this again.
  std::function<void()> has_records = [] {};
};

/// Gives each epoch whole, ordered by the records' hashed keys. It asks `passes` for a pass over the files unless
/// scratch has the records, and for another if what it kept turns out damaged. It closes `passes` however it ends.
void shuffle_globally(const ShuffleOptions& options, PassGate& passes, const RecordPorts& ports);

/// Gives each run of `dataset.window` records, ordered by their hashed keys. Its input is every epoch, in the files'
/// order.
void shuffle_in_windows(const ShuffleOptions& options, const RecordPorts& ports);

/// About how many bytes of scratch one epoch's ranges take.
uint64_t scratch_for_shuffle(uint64_t records, uint64_t text_bytes);
/// The memory in which a shuffle of so many records needs no scratch.
uint64_t memory_for_shuffle(uint64_t records, uint64_t text_bytes);

}  // namespace flowtrain
