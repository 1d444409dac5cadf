#include "nodes/wiring/writing.h"

#include "graph/stages.h"
#include "nodes/corpus/write/compression.h"
#include "nodes/wiring/records.h"

namespace flowtrain {
namespace {

graph::Stream<FormattedBlock> wire_format(Pipeline& pipeline, const Workspace& workspace, const WriteOptions& options,
                                          size_t datasets_done) {
  const Job& job = pipeline.job();
  std::vector<graph::Stream<RecordBlock>> streams;
  std::vector<Concatenation::Input> inputs;
  for (const size_t index : std::span(options.order).subspan(datasets_done)) {
    const Dataset& dataset = job.data[index];
    const QueuedRecords queued = dataset.shuffle == Dataset::Shuffle::none
                                     ? wire_queued_records(pipeline, workspace, dataset)
                                     : QueuedRecords{wire_ordered_records(pipeline, workspace, dataset, {})};
    streams.push_back(queued.records);
    inputs.push_back({index, &dataset, queued.end_turn});
  }
  graph::NodeSpec spec = pipeline.spec("format");
  spec.workers = pipeline.parallel_spec("format", job.data.front()).workers;
  return graph::merge(
      pipeline.graph(), spec, streams, Concatenation(std::move(inputs)),
      [&job, &options](DatasetBlock block) { return format_block(options, job.data, std::move(block)); });
}

graph::Stream<Frame> wire_compress(Pipeline& pipeline, const WriteOptions& options, graph::Stream<FormattedBlock> lines,
                                   std::span<const FramePlace> places) {
  const Job& job = pipeline.job();
  uint64_t each = 0;
  for (const WriteOptions::Target& target : options.targets())
    each = std::max(each, memory_to_compress(target.compression));
  graph::NodeSpec spec = pipeline.spec("compress");
  const uint64_t wanted = each == 0 ? 1 : pipeline.parallel_spec("compress", job.data.front()).workers;
  each += 3 * Frame::usual_bytes;
  spec.workers = static_cast<int>(std::clamp<uint64_t>(job.memory / 8 / each, 1, wanted));
  pipeline.reserve(each * spec.workers + 2 * places.size() * Frame::usual_bytes, "compressing the output");
  return graph::stateful(pipeline.graph(), spec, lines, Framer(options, places),
                         [&options](Frame frame) { return compress_frame(options, std::move(frame)); });
}

}  // namespace

std::unique_ptr<Pipeline> wire_writing(const Job& job, const Workspace& workspace, WriteStart start,
                                       const std::function<void(const graph::Inlet<Frame>&)>& consume) {
  const WriteOptions& options = job.write.value();
  start.places.resize(options.targets().size());
  return Pipeline::fit(job, workspace.held_out.bytes(), [&](Pipeline& pipeline) {
    const auto lines = wire_format(pipeline, workspace, options, start.datasets_done);
    graph::sink(pipeline.graph(), pipeline.spec("write"), wire_compress(pipeline, options, lines, start.places),
                consume);
  });
}

}  // namespace flowtrain
