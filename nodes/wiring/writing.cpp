#include "nodes/wiring/writing.h"

#include "gpu/search/request.h"
#include "graph/crew.h"
#include "graph/stages.h"
#include "nodes/corpus/write/compression.h"
#include "nodes/replicas/devices.h"
#include "nodes/wiring/records.h"

namespace flowtrain {
namespace {

/// The datasets that are left to write, in their order.
struct WrittenDatasets {
  std::vector<graph::Stream<RecordBlock>> streams;
  std::vector<Concatenation::Input> inputs;
};

WrittenDatasets wire_written_datasets(Pipeline& pipeline, const Workspace& workspace, const WriteOptions& options,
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
  return {std::move(streams), std::move(inputs)};
}

/// Adds the nodes that give other ranks the hashes of records which this one does not write.
void wire_served(Pipeline& pipeline, const Workspace& workspace, const std::stop_token& interrupt) {
  for (const size_t index : workspace.served) {
    const Dataset& dataset = pipeline.job().data[index];
    graph::sink(pipeline.graph(), pipeline.spec("filter", dataset.label() + ".served"),
                wire_records(pipeline, workspace, dataset, {}), [interrupt](const graph::Inlet<RecordBlock>& blocks) {
                  while (!interrupt.stop_requested() && blocks.next(interrupt)) continue;
                });
  }
}

graph::Stream<DatasetBlock> wire_model_node(Pipeline& pipeline, WrittenDatasets datasets, bool announce,
                                            const ModelWork& work) {
  const Job& job = pipeline.job();
  graph::NodeSpec spec = pipeline.spec(job.model_node.value().name());
  spec.workers = static_cast<int>(devices_of(job.devices).size());
  // Each device has a portion with its tokens and results, and the gather and format nodes have a few more.
  const uint64_t each = Portion::most_bytes * (4 + 2 * job.model_node.value().n_best);
  pipeline.reserve(each * (2 * spec.workers + 2), "the model's portions of records");
  const auto portions = graph::merge<RecordBlock>(pipeline.graph(), pipeline.spec("gather"), datasets.streams,
                                                  Gatherer(Concatenation(std::move(datasets.inputs), announce)));
  return graph::crew<DatasetBlock>(pipeline.graph(), spec, portions, each, [work](graph::Crew::Task& task) {
    try {
      while (std::optional<Portion> portion = task.next<Portion>())
        task.put(work(std::move(*portion), task.unwanted()));
    } catch (const gpu::Interrupted&) {
      task.throw_if_unwanted();
      throw;
    }
  });
}

graph::Stream<FormattedBlock> wire_format(Pipeline& pipeline, WrittenDatasets datasets, const WriteOptions& options,
                                          const ModelWork& work) {
  const Job& job = pipeline.job();
  graph::NodeSpec spec = pipeline.spec("format");
  spec.workers = pipeline.parallel_spec("format", job.data.front()).workers;
  const auto format = [&job, &options](DatasetBlock block) {
    return format_block(options, job.data, std::move(block));
  };
  if (job.model_node)
    return graph::parallel_map(pipeline.graph(), spec, wire_model_node(pipeline, std::move(datasets), true, work),
                               format);
  return graph::merge(pipeline.graph(), spec, datasets.streams, Concatenation(std::move(datasets.inputs)), format);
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

std::unique_ptr<Pipeline> wire_model_pass(const Job& job, const Workspace& workspace, const ModelWork& work) {
  return Pipeline::fit(job, workspace.held_out.bytes(), [&](Pipeline& pipeline) {
    wire_served(pipeline, workspace, {});
    if (job.write.value().order.empty()) return;
    const auto results =
        wire_model_node(pipeline, wire_written_datasets(pipeline, workspace, job.write.value(), 0), false, work);
    graph::sink(pipeline.graph(), pipeline.spec("write"), results, [](const graph::Inlet<DatasetBlock>& blocks) {
      while (blocks.next()) {
      }
    });
  });
}

std::unique_ptr<Pipeline> wire_writing(const Job& job, const Workspace& workspace, WriteStart start,
                                       const std::function<void(const graph::Inlet<Frame>&)>& consume,
                                       const ModelWork& work) {
  const WriteOptions& options = job.write.value();
  start.places.resize(options.targets().size());
  return Pipeline::fit(job, workspace.held_out.bytes(), [&](Pipeline& pipeline) {
    wire_served(pipeline, workspace, start.interrupt);
    if (start.datasets_done == options.order.size()) return;
    const auto lines =
        wire_format(pipeline, wire_written_datasets(pipeline, workspace, options, start.datasets_done), options, work);
    graph::sink(pipeline.graph(), pipeline.spec("write"), wire_compress(pipeline, options, lines, start.places),
                consume);
  });
}

}  // namespace flowtrain
