#include "nodes/wiring/records.h"

#include "nodes/wiring/columns.h"

#include "nodes/corpus/clean/dedup.h"
#include "nodes/corpus/clean/filter.h"
#include "nodes/corpus/shuffle/shuffle.h"
#include "nodes/wiring/files.h"

namespace flowtrain {
namespace {

using Records = graph::Stream<RecordBlock>;

Records relay(Pipeline& pipeline, graph::NodeSpec spec, Records input, std::function<void(const RecordPorts&)> body) {
  graph::Node& node = pipeline.graph().add(std::move(spec));
  const RecordPorts ports{{node, input}, graph::Outlet<RecordBlock>(node), &pipeline.oversize()};
  node.body = [ports, body = std::move(body)] {
    try {
      body(ports);
    } catch (const RecordPorts::Enough&) {
      return;
    }
  };
  return ports.output.stream();
}

/// The records that `hold_out` took, which are in memory.
Records wire_split(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset) {
  const auto give = [&workspace, &dataset, bytes = pipeline.block_bytes()](const graph::Outlet<RecordBlock>& outlet) {
    RecordBlock block;
    for (const HeldOutSplit::Record* record : workspace.held_out.splits.at(dataset.name).records()) {
      if (block.bytes() >= bytes && !outlet.put(std::exchange(block, {}))) return;
      block.add(record->text, record->number);
      ++block.account.read;
    }
    block.ends_epoch = block.account.whole = true;
    outlet.put(std::move(block));
  };
  return graph::source<RecordBlock>(pipeline.graph(), pipeline.spec("read", dataset.label()), give);
}

Records wire_cleaning(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                      const std::shared_ptr<PassGate>& passes, bool may_withdraw) {
  Records records = (dataset.is_columnar() ? wire_columns : wire_files)(pipeline, workspace, dataset, passes);
  std::map<std::string, int> uses;
  for (const Cleaner& cleaner : dataset.cleaners) {
    graph::NodeSpec spec = pipeline.parallel_spec(cleaner.kind, dataset);
    if (const int use = ++uses[cleaner.kind]; use > 1) spec.label += "." + std::to_string(use);
    records = graph::parallel_map(pipeline.graph(), spec, records, [&cleaner](RecordBlock block) {
      cleaner.clean(block);
      return block;
    });
  }
  if (dataset.filter || dataset.hold_out > 0 || dataset.exclude_held_out) {
    records = graph::parallel_map(pipeline.graph(), pipeline.parallel_spec("filter", dataset), records,
                                  [&workspace, &dataset](RecordBlock block) {
                                    return filter_records(dataset, workspace.held_out, std::move(block));
                                  });
  }
  if (!dataset.dedup) return records;
  const graph::NodeSpec spec = pipeline.spec("dedup", dataset.label());
  const auto memory = pipeline.claim(spec, dataset.held_out() ? 1 : 8, DedupOptions::least_memory);
  return relay(pipeline, spec, records,
               [=, &workspace, &dataset, bytes = pipeline.block_bytes()](const RecordPorts& ports) {
                 deduplicate({dataset, workspace.scratch, bytes, memory(), may_withdraw}, ports);
               });
}

}  // namespace

Records wire_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Epochs epochs) {
  if (dataset.split_off) return wire_split(pipeline, workspace, dataset);
  if (!dataset.stream().empty()) epochs.end = std::min(epochs.end, epochs.first + 1);
  return wire_cleaning(pipeline, workspace, dataset, std::make_shared<PassGate>(epochs), false);
}

Records wire_ordered_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Epochs epochs,
                             uint64_t first_record) {
  if (dataset.shuffle == Dataset::Shuffle::none) return wire_records(pipeline, workspace, dataset, epochs);
  const auto passes = dataset.shuffle == Dataset::Shuffle::global ? std::make_shared<PassGate>() : nullptr;
  Records records{};
  std::function<void()> end_turn = [] {};
  if (passes) {
    end_turn = pipeline.in_turn(Pipeline::Queue::shuffles, dataset,
                                [&] { records = wire_cleaning(pipeline, workspace, dataset, passes, true); });
  } else {
    records = wire_records(pipeline, workspace, dataset, epochs);
  }
  const ShuffleOptions options{.dataset = dataset,
                               .scratch = workspace.scratch,
                               .seed = pipeline.job().seed,
                               .epochs = epochs,
                               .first_record = first_record,
                               .block_bytes = pipeline.block_bytes(),
                               .identity = workspace.identity,
                               .has_records = end_turn};
  const graph::NodeSpec spec = pipeline.spec("shuffle", dataset.label());
  const auto memory = pipeline.claim(spec, 16, ShuffleOptions::least_memory);
  return relay(pipeline, spec, records, [=](const RecordPorts& ports) {
    ShuffleOptions fitted = options;
    fitted.memory = memory();
    passes ? shuffle_globally(fitted, *passes, ports) : shuffle_in_windows(fitted, ports);
  });
}

QueuedRecords wire_queued_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset) {
  QueuedRecords queued;
  queued.end_turn = pipeline.in_turn(Pipeline::Queue::in_order, dataset,
                                     [&] { queued.records = wire_records(pipeline, workspace, dataset, {}); });
  return queued;
}

void read_records(const Job& job, const Workspace& workspace, const Dataset& dataset, const std::string& purpose,
                  const std::function<size_t(const RecordBlock&)>& visit) {
  const auto wire = [&](Pipeline& pipeline) {
    pipeline.expect_leases(job.memory);
    graph::sink(pipeline.graph(), pipeline.spec("filter", "prepare"), wire_records(pipeline, workspace, dataset, {}),
                [&](const graph::Inlet<RecordBlock>& blocks) {
                  MemoryLease lease(pipeline.budget(), purpose, "hold out fewer");
                  while (const std::optional<RecordBlock> block = blocks.next()) lease.resize(visit(*block));
                });
  };
  Pipeline::fit(job, workspace.held_out.bytes(), wire)->graph().run();
}

}  // namespace flowtrain
