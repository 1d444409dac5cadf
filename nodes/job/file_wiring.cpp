#include "nodes/job/file_wiring.h"

#include <algorithm>

#include "nodes/corpus/decompress.h"
#include "nodes/corpus/parlai.h"
#include "nodes/corpus/parse.h"
#include "nodes/corpus/read.h"

namespace flowtrain {
namespace {

graph::Stream<StoredChunk> wire_read(Pipeline& pipeline, const Side& side, const std::string& label,
                                     const std::shared_ptr<Passes>& passes) {
  const auto read = [&side, passes, bytes = pipeline.block_bytes()](const graph::Outlet<StoredChunk>& outlet) {
    const std::stop_callback no_more(outlet.unwanted(), [&] { passes->close(); });
    const auto wanted = [&](uint64_t pass) {
      const auto waiting = outlet.blocked();
      return passes->await(pass);
    };
    const BytesPool pool(bytes);
    for (uint64_t pass = passes->first(); wanted(pass) && read_side(side, pass, pool, outlet);) ++pass;
  };
  return graph::source<StoredChunk>(pipeline.graph(), pipeline.spec("read", label), read);
}

/// How much a worker may hold of its input, and of its output, while earlier shards are still going out. Shards are
/// decompressed at the same time only as far as they fit in it.
size_t bytes_ahead(const Pipeline& pipeline, const Dataset& dataset, const graph::NodeSpec& spec) {
  if (spec.workers == 1) return 0;
  const uint64_t mebibytes = (pipeline.job().memory >> 20) / (16 * dataset.sides.size() * spec.workers);
  return std::max(spec.buffer, dataset.held_out() ? 0 : std::min<size_t>(mebibytes, 64) * pipeline.block_bytes());
}

graph::Stream<Chunk> wire_side(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, const Side& side,
                               const std::shared_ptr<Passes>& passes) {
  const std::string label = side.name.empty() ? dataset.label() : dataset.label() + "." + side.name;
  const graph::Stream<StoredChunk> stored = wire_read(pipeline, side, label, passes);

  const Input& widest = *std::ranges::max_element(side.files, {}, &Input::window_bytes);
  // A stream cannot be looked into. With whole blocks, this covers what zstd and xz make by default.
  const uint64_t window = std::max(widest.window_bytes, side.stream().empty() ? 0 : 9 * pipeline.block_bytes());
  graph::NodeSpec spec = pipeline.parallel_spec("decompress", dataset);
  spec.label = label;
  const uint64_t affordable = pipeline.job().memory / (8 * dataset.sides.size() * (window + 1));
  spec.workers = static_cast<int>(std::clamp<uint64_t>(std::min(affordable, side.files.size()), 1, spec.workers));
  const size_t ahead = bytes_ahead(pipeline, dataset, spec);
  if (ahead > 0) pipeline.reserve(2 * ahead * spec.workers, "shards in parallel", "lower node.decompress.workers");
  if (window > 0) {
    pipeline.reserve(window * spec.workers, "decompressing " + widest.name(),
                     widest.window_bytes > 0 ? "compress the file again with a shorter window" : "");
  }

  const Decompression node{.side = side,
                           .key = dataset.key(),
                           .pool = BytesPool(pipeline.block_bytes()),
                           .budget = pipeline.budget(),
                           .window_bytes = window,
                           .scratch = workspace.scratch.folder()};
  return graph::crew<Chunk>(pipeline.graph(), std::move(spec), stored, ahead,
                            [node](graph::Crew::Task& task) { decompress(node, task); });
}

}  // namespace

graph::Stream<RecordBlock> wire_files(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                      const std::shared_ptr<Passes>& passes) {
  std::vector<graph::Stream<Chunk>> sides;
  sides.reserve(dataset.sides.size());
  for (const Side& side : dataset.sides) sides.push_back(wire_side(pipeline, workspace, dataset, side, passes));
  const auto with_digest = [wanted = workspace.identity.has_value()](RecordBlock block) {
    if (wanted) block.account.digest = digest_of(block);
    return block;
  };
  graph::NodeSpec spec = pipeline.parallel_spec("parse", dataset);
  if (dataset.format == Dataset::Format::parlai) {
    spec.workers = 1;  // Each line needs those before it.
    return graph::merge(pipeline.graph(), spec, sides, DialogueParser(dataset, pipeline.block_bytes()), with_digest);
  }
  return graph::merge(pipeline.graph(), spec, sides, LineCutter(dataset, pipeline.block_bytes()),
                      [&dataset, with_digest](const Lines& lines) { return with_digest(parse_lines(dataset, lines)); });
}

}  // namespace flowtrain
