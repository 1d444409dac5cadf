#pragma once

// Modifiers augment the records of the mix. `read_modifiers` makes modifiers from a job, and modifiers/kinds.h from
// options.

#include <memory>

#include "gpu/random.h"
#include "nodes/corpus/blocks.h"

namespace flowtrain {

class Modifier;
/// A list of modifiers, which are applied in order. They are immutable and thread-safe.
using Modifiers = std::vector<std::shared_ptr<const Modifier>>;

/// Merge joins records only within a group of this many mix positions.
inline constexpr size_t modifier_group = 16;

/// The positions at whose multiples a block may end: `modifier_group` if a modifier joins records, and otherwise 1.
size_t group_of(const Modifiers& modifiers);

struct Modified {
  RecordBlock block;
  /// For each record dropped for a bad alignment, how many of the block's records come before it.
  std::vector<uint32_t> dropped;
};

/// `block` holds the records at positions first, first + 1, ... of an epoch of the mix. `first` is a multiple of
/// `group_of`, and only an epoch's last block ends inside a group. The output is a function of the modifiers,
/// `random`, the position and the group's records, never of where blocks were cut. Each output record keeps the
/// `numbers` entry of the record that it came from, and the block's other members pass through.
/// Throws if a record lacks a field that a modifier needs.
Modified modify(const Modifiers& modifiers, const Random& random, uint64_t first, RecordBlock block);

/// How many fields the modifiers leave of records that have so many.
size_t fields_after(const Modifiers& modifiers, size_t fields);

/// Names the first modifier that would lack the target or the alignments that it needs, on records of so many fields,
/// and gives the cause, as in "tags needs word alignments in a third field, and the records have 2 fields".
/// Empty if there is none.
std::string unmet_need(const Modifiers& modifiers, size_t fields);

}  // namespace flowtrain
