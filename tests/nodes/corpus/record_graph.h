#pragma once

// Runs one node that passes records on, between a source and a sink.

#include <functional>

#include "gpu/random.h"
#include "graph/stages.h"
#include "nodes/corpus/record_ports.h"

namespace flowtrain::test {

struct Record {
  uint64_t number = 0;
  std::string text;

  bool operator==(const Record&) const = default;
};
using Records = std::vector<Record>;

/// Distinct texts of any bytes. One in seven numbers is left out, as if dropped earlier. One text in a thousand has
/// `longest` bytes.
inline Records awkward_records(size_t count, uint64_t seed, size_t longest = 0) {
  Records records;
  for (uint64_t number = 0; records.size() < count; ++number) {
    if (number % 7 == 3) continue;
    const Random random = Random(seed, "records").fork(number);
    std::string text = std::to_string(number) + ":";
    for (uint64_t left = random.below(0, 30); left > 0; --left) text += static_cast<char>(random.bits(left));
    if (number % 1000 == 1) text.resize(std::max(text.size(), longest), field_separator);
    records.push_back({number, std::move(text)});
  }
  return records;
}

/// As one pass over the files gives them, in blocks of so many.
inline std::vector<RecordBlock> blocks_of(const Records& records, size_t count, uint64_t epoch = 0) {
  std::vector<RecordBlock> blocks(records.size() / count + 1, {.epoch = epoch});
  for (size_t index = 0; index < records.size(); ++index) {
    blocks[index / count].add(records[index].text, records[index].number);
    ++blocks[index / count].account.read;
  }
  blocks.back().ends_epoch = blocks.back().account.whole = true;
  return blocks;
}

/// What a node gave in one epoch.
struct Epoch {
  uint64_t number = 0;
  Records records;
  std::vector<uint64_t> withdrawn;
  uint64_t skipped = 0;
  Account account;
};

struct RecordGraph {
  std::function<void(const graph::Outlet<RecordBlock>&)> source;
  std::function<void(const RecordPorts&)> body;
  /// Sees each block of the output, and says whether to go on.
  std::function<bool(const RecordBlock&)> watch = [](const RecordBlock&) { return true; };
  int threads = 2;

  /// The epochs that the node ended.
  std::vector<Epoch> run() const {
    constexpr size_t buffer = 16 << 10;
    graph::Graph graph(threads);
    const auto input = graph::source<RecordBlock>(graph, {"read", "", buffer}, source);
    graph::Node& node = graph.add({"tested", "", buffer});
    const RecordPorts ports{{node, input}, graph::Outlet<RecordBlock>(node)};
    node.body = [&] {
      try {
        body(ports);
      } catch (const RecordPorts::Enough&) {
        return;
      }
    };
    std::vector<Epoch> epochs;
    graph::sink(graph, {"pipe"}, ports.output.stream(), [&](const graph::Inlet<RecordBlock>& blocks) {
      Epoch epoch;
      for (std::optional<RecordBlock> block; (block = blocks.next()) && watch(*block);) {
        epoch.number = block->epoch;
        epoch.skipped += block->skipped;
        epoch.account += block->account;
        epoch.withdrawn.insert(epoch.withdrawn.end(), block->withdrawn.begin(), block->withdrawn.end());
        for (size_t index = 0; index < block->size(); ++index) {
          epoch.records.push_back({block->numbers[index], std::string((*block)[index])});
        }
        if (block->ends_epoch) epochs.push_back(std::exchange(epoch, {}));
      }
    });
    graph.run();
    return epochs;
  }
};

}  // namespace flowtrain::test
