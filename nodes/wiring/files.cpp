#include "nodes/wiring/files.h"

#include <algorithm>

#include "nodes/corpus/parse/parlai.h"
#include "nodes/corpus/parse/parse.h"
#include "nodes/corpus/source/read.h"
#include "nodes/corpus/unpack/decompress.h"

namespace flowtrain {
namespace {

graph::Stream<StoredChunk> wire_read(Pipeline& pipeline, const Side& side, const std::string& label,
                                     const std::shared_ptr<PassGate>& passes, const std::function<void()>& hurry) {
  const auto read = [&side, passes, bytes = pipeline.block_bytes()](const graph::Outlet<StoredChunk>& outlet) {
    const auto wanted = [&](uint64_t pass) {
      const auto waiting = outlet.blocked();
      return passes->await(pass, outlet.unwanted());
    };
    const BytesPool pool(bytes);
    for (uint64_t pass = passes->first(); wanted(pass) && read_side(side, pass, pool, outlet);) ++pass;
  };
  graph::NodeSpec spec = pipeline.spec("read", label);
  spec.may_share_thread = side.stream().empty();  // It would wait for the stream's writer.
  const graph::Stream<StoredChunk> stored = graph::source<StoredChunk>(pipeline.graph(), spec, read);
  stored.edge->from.on_demand = hurry;
  return stored;
}

/// How much a worker may hold of its input, and of its output, while earlier shards are still going out. Shards are
/// decompressed at the same time only as far as they fit in it.
size_t bytes_ahead(const Pipeline& pipeline, const Dataset& dataset, const graph::NodeSpec& spec) {
  if (spec.workers == 1) return 0;
  const uint64_t mebibytes = (pipeline.job().memory >> 20) / (16 * dataset.sides.size() * spec.workers);
  return std::max(spec.buffer, dataset.held_out() ? 0 : std::min<size_t>(mebibytes, 64) * pipeline.block_bytes());
}

graph::Stream<Chunk> wire_side(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, const Side& side,
                               const std::shared_ptr<PassGate>& passes, const std::function<void()>& hurry) {
  const std::string label = side.name.empty() ? dataset.label() : dataset.label() + "." + side.name;
  const graph::Stream<StoredChunk> stored = wire_read(pipeline, side, label, passes, hurry);

  const Input& widest = *std::ranges::max_element(side.files, {}, &Input::window_bytes);
  // A stream cannot be looked into. With whole blocks, this covers what zstd and xz make by default.
  const uint64_t window = std::max(widest.window_bytes, side.stream().empty() ? 0 : 9 * pipeline.block_bytes());
  graph::NodeSpec spec = pipeline.parallel_spec("decompress", dataset);
  spec.label = label;
  const uint64_t affordable = pipeline.job().memory / (8 * dataset.sides.size() * (window + 1));
  spec.workers = static_cast<int>(std::clamp<uint64_t>(std::min(affordable, side.files.size()), 1, spec.workers));
  if (!pipeline.wires_a_turn()) {
    // In a large mix, the datasets already keep the threads busy between them.
    constexpr size_t large_mix = 16;
    constexpr uint64_t decoder_state_bytes = 192 << 10;
    if (pipeline.job().data.size() > large_mix && pipeline.job().nodes.at("decompress").workers == 0) spec.workers = 1;
    pipeline.expect_leases(decoder_state_bytes);
  }
  const size_t ahead = bytes_ahead(pipeline, dataset, spec);
  if (ahead > 0) pipeline.reserve(2 * ahead * spec.workers, "shards in parallel", "lower node.decompress.workers");
  if (side.is_remote())
    pipeline.reserve(memory_to_fetch(side, pipeline.block_bytes(), spec.workers), "reading from addresses");
  if (window > 0) {
    pipeline.reserve(window * spec.workers, "decompressing " + widest.name(),
                     widest.window_bytes == 0 ? ""
                     : pipeline.wires_a_turn() || dataset.held_out() || pipeline.job().data.size() == 1
                         ? "compress the file again with a shorter window"
                         : "set shuffle = \"global\", which decompresses only a few datasets at a time");
  }

  const Decompression node{.dataset = dataset,
                           .side = side,
                           .pool = BytesPool(pipeline.block_bytes()),
                           .budget = pipeline.budget(),
                           .window_bytes = window,
                           .scratch = workspace.scratch.folder(),
                           .oversize = pipeline.oversize()};
  return graph::crew<Chunk>(pipeline.graph(), std::move(spec), stored, ahead,
                            [node](graph::Crew::Task& task) { decompress(node, task); });
}

}  // namespace

graph::Stream<RecordBlock> wire_files(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                      const std::shared_ptr<PassGate>& passes) {
  std::vector<graph::Stream<Chunk>> sides;
  sides.reserve(dataset.sides.size());
  const std::function<void()> hurry = pipeline.await_turn(passes);
  for (const Side& side : dataset.sides) sides.push_back(wire_side(pipeline, workspace, dataset, side, passes, hurry));
  const bool wanted = may_be_read_twice(pipeline.job(), workspace, dataset, *passes);
  const auto with_digest = [wanted](RecordBlock block) {
    if (wanted) block.account.digest = digest_of(block);
    return block;
  };
  graph::NodeSpec spec = pipeline.parallel_spec("parse", dataset);
  if (dataset.format == Dataset::Format::parlai) {
    spec.workers = 1;  // Each line needs those before it.
    return graph::merge(pipeline.graph(), spec, sides, DialogueParser(dataset, pipeline.block_bytes()), with_digest);
  }
  return graph::merge(
      pipeline.graph(), spec, sides, LineCutter(dataset, pipeline.block_bytes()),
      [&dataset, with_digest](Lines lines) { return with_digest(parse_lines(dataset, std::move(lines))); });
}

bool may_be_read_twice(const Job& job, const Workspace& workspace, const Dataset& dataset, const PassGate& passes) {
  return workspace.identity || job.model || passes.repeats() ||
         std::ranges::any_of(job.held_out,
                             [&](const Dataset& set) { return set.split_off && set.name == dataset.name; });
}

}  // namespace flowtrain
