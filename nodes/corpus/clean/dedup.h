#pragma once

// This header has the body of the dedup node, and the memory and scratch that it needs.

#include "nodes/corpus/dataset.h"

#include "nodes/corpus/record_ports.h"
#include "nodes/corpus/scratch/buckets.h"
#include "nodes/corpus/scratch/scratch.h"

namespace flowtrain {

struct DedupPeers;

struct DedupOptions {
  static constexpr size_t least_memory = 64 << 10;

  const Dataset& dataset;
  const Scratch& scratch;
  size_t block_bytes = 0;
  size_t memory = 0;
  /// Once the table is full, which records are duplicates is known only at the end of the pass. If this is set, they go
  /// on meanwhile, and the last blocks name them as `withdrawn`. Otherwise they wait on scratch.
  bool may_withdraw = false;
  /// Whether this is the near_dedup node, which drops a record if an earlier one had any of its bands. The records end
  /// in those, as `append_bands` leaves them. It never withdraws.
  bool near = false;
  /// The hashes of other datasets' records, as `add_hashes` stores them. They count as having come before.
  std::vector<const Buckets*> earlier;
  /// The ranks that have the rest of the dataset, or null. With them, the node makes one pass, and all of its records
  /// wait on scratch. It never withdraws.
  const DedupPeers* peers = nullptr;
};

/// Drops each record whose bytes came before in its epoch, going by a 128-bit hash. The first stays, whatever the
/// memory. Blocks must arrive in the files' order. It uses scratch, so it needs a thread of its own.
void deduplicate(const DedupOptions& options, const RecordPorts& ports);

/// Stores the hashes of a block's records in the writer's only bucket.
void add_hashes(const RecordBlock& block, BucketWriter& writer);

/// The memory in which so many distinct records need no scratch.
uint64_t memory_for_dedup(uint64_t records);
/// The most scratch that the hashes of so many records take, once they do not fit in memory.
uint64_t scratch_for_dedup(uint64_t records);

}  // namespace flowtrain
