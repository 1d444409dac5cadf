#include "nodes/job/file_wiring.h"

#include "nodes/corpus/decompress.h"
#include "nodes/corpus/parse.h"
#include "nodes/corpus/read.h"

namespace flowtrain {

graph::Stream<RecordBlock> wire_files(Pipeline& pipeline, const Dataset& dataset,
                                      const std::shared_ptr<Passes>& passes) {
  graph::Graph& graph = pipeline.graph();
  const size_t bytes = pipeline.block_bytes();
  std::vector<graph::Stream<Chunk>> sides;
  for (const Side& side : dataset.sides) {
    const std::string label = side.name.empty() ? dataset.label() : dataset.label() + "." + side.name;
    const auto read = [&side, passes, bytes](const graph::Outlet<Chunk>& outlet) {
      const auto wanted = [&](uint64_t pass) {
        const auto waiting = outlet.blocked();
        return passes->await(pass);
      };
      bool open = true;
      for (uint64_t pass = passes->first(); open && wanted(pass); ++pass) {
        read_side(side, {pass, pass + 1}, bytes, [&](Chunk chunk) { return open = outlet.put(std::move(chunk)); });
      }
    };
    const auto chunks = graph::source<Chunk>(graph, pipeline.spec("read", label), read);
    sides.push_back(graph::stateful(graph, pipeline.spec("decompress", label), chunks, Decompressor(side, bytes)));
  }
  return graph::merge(graph, pipeline.parallel_spec("parse", dataset), sides, LineCutter(dataset, bytes),
                      [&dataset](const Lines& lines) { return parse_lines(dataset, lines); });
}

}  // namespace flowtrain
