#include "nodes/common/node_kinds.h"

#include <algorithm>
#include <array>

namespace flowtrain {
namespace {

using Role = NodeKind::Role;

constexpr auto kinds = std::to_array<NodeKind>({
    {.name = "read",
     .advice = "The disk sets the pace, or the program that writes the stream. Move files to a faster disk, or "
               "compress them."},
    {.name = "decompress",
     .useful_workers = 4,
     .advice =
         "One thread decompresses each file. Split it into shards and raise node.decompress.workers, or use zstd."},
    {.name = "parse", .useful_workers = 4},
    {.name = "filter", .useful_workers = 4},
    {.name = "dedup", .advice = "Remove the duplicates once, in a job with a [write], and set dedup = false."},
    {.name = "minhash", .useful_workers = 8},
    {.name = "near_dedup", .advice = "Raise resources.memory until it needs no scratch, or lower near_dedup.bands."},
    {.name = "shuffle",
     .advice = "Put resources.scratch on a faster disk, or raise resources.memory until none is needed."},
    {.name = "mix", .mixes = true, .advice = "Mix fewer datasets at once, by listing the files of several in one."},
    {.name = "modify", .useful_workers = 16},
    {.name = "tokenize", .useful_workers = 16, .weight = 4},  // A byte can become a token of four.
    {.name = "batch", .advice = "Lower batch.pool, so that there is less to sort."},
    {.name = "train", .role = Role::training},
    {.name = "validate",
     .role = Role::recipient,
     .one_input_at_a_time = true,
     .advice = "Validate less often with validate.every, or on fewer records with validate.max_records."},
    {.name = "checkpoint",
     .role = Role::recipient,
     .advice = "Save less often with checkpoint.every and validate.every, or put the output on a faster disk."},
    {.name = "pipe", .role = Role::recipient, .advice = "What reads the output sets the pace, as it should."},
    {.name = "gather",
     .one_input_at_a_time = true,
     .advice = "It only copies records, so the machine has too few cores."},
    {.name = "translate",
     .advice = "The model sets the pace, as it should. Name more resources.devices, or lower translate.beam."},
    {.name = "score", .advice = "The model sets the pace, as it should. Name more resources.devices."},
    {.name = "format", .useful_workers = 4, .weight = 2, .one_input_at_a_time = true},
    {.name = "compress", .useful_workers = 16},
    {.name = "write",
     .role = Role::recipient,
     .advice = "The disk sets the pace. Compress the output, or write to a faster disk."},
});

constexpr NodeKind own_kind{.useful_workers = 4, .advice = "Its own code sets the pace."};

}  // namespace

std::span<const NodeKind> node_kinds() { return kinds; }

const NodeKind& node_kind(std::string_view name) {
  const auto* const found = std::ranges::find(kinds, name, &NodeKind::name);
  return found != kinds.end() ? *found : own_kind;
}

}  // namespace flowtrain
