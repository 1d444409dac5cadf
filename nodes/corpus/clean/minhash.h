#pragma once

// This is the body of the minhash node, which gives the near_dedup node what it compares.

#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// The bytes that `append_bands` adds to a record.
inline size_t band_bytes(const Dataset::MinHash& options) { return options.bands * sizeof(uint64_t); }

/// Appends to each record the 64-bit hash of each band of its MinHash. A record that is shorter than a shingle is one.
/// These hashes decide which records train, so they never change.
RecordBlock append_bands(const Dataset::MinHash& options, RecordBlock block);

}  // namespace flowtrain
