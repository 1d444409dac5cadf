#pragma once

// This is the body of the read node, which takes a side's bytes as they are stored.

#include "graph/ports.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// The ReadOptions::memory for a file at an address, in a graph whose blocks have this size.
size_t read_ahead_bytes(size_t block_bytes);

/// What to reserve for fetching the side's files, where `workers` may each have an archive open. It is 0 for files on
/// this machine.
uint64_t memory_to_fetch(const Side& side, size_t block_bytes, int workers);

/// Makes one pass over the side's files, in chunks of up to the pool's size. It blocks, so it needs a thread of its
/// own. Returns false once the outlet wants no more, even from a wait for a silent stream.
///
/// A file that is known to be an archive gives one empty piece: only its reader knows which parts of it are needed.
/// Throws if a file's size is not what it was in the first pass.
bool read_side(const Side& side, uint64_t epoch, const BytesPool& pool, const graph::Outlet<StoredChunk>& outlet);

}  // namespace flowtrain
