#include "nodes/wiring/records.h"

#include "nodes/wiring/cleaning.h"

#include "nodes/wiring/columns.h"

#include "nodes/corpus/shuffle/shuffle.h"
#include "nodes/wiring/files.h"

namespace flowtrain {
namespace {

using Records = graph::Stream<RecordBlock>;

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

Records wire_clean_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                           const std::shared_ptr<PassGate>& passes, bool may_withdraw) {
  if (dataset.is_part && dataset.sides.front().files.empty()) {
    const auto nothing = [](const graph::Outlet<RecordBlock>& outlet) {
      outlet.put({.ends_epoch = true, .account = {.whole = true}});
    };
    return wire_cleaning(pipeline, workspace, dataset,
                         graph::source<RecordBlock>(pipeline.graph(), pipeline.spec("read", dataset.label()), nothing),
                         false);
  }
  const Records parsed = (dataset.is_columnar() ? wire_columns : wire_files)(pipeline, workspace, dataset, passes);
  return wire_cleaning(pipeline, workspace, dataset, parsed, may_withdraw);
}

}  // namespace

Records wire_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Epochs epochs) {
  if (dataset.split_off) return wire_split(pipeline, workspace, dataset);
  if (!dataset.stream().empty()) epochs.end = std::min(epochs.end, epochs.first + 1);
  const Records records = wire_clean_records(pipeline, workspace, dataset, std::make_shared<PassGate>(epochs), false);
  if (!dataset.has_choices()) return records;
  return graph::parallel_map(pipeline.graph(), pipeline.spec("filter", dataset.label() + ".choices"), records,
                             [&dataset](RecordBlock block) { return make_questions(dataset, std::move(block)); });
}

Records wire_ordered_records(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Epochs epochs,
                             uint64_t first_record) {
  if (dataset.shuffle == Dataset::Shuffle::none) return wire_records(pipeline, workspace, dataset, epochs);
  const auto passes = dataset.shuffle == Dataset::Shuffle::global ? std::make_shared<PassGate>() : nullptr;
  Records records{};
  std::function<void()> end_turn = [] {};
  if (passes) {
    end_turn = pipeline.in_turn(Pipeline::Queue::shuffles, dataset,
                                [&] { records = wire_clean_records(pipeline, workspace, dataset, passes, true); });
  } else {
    records = wire_records(pipeline, workspace, dataset, epochs);
  }
  // Other ranks wait for a shared dedup in every pass, so its records cannot come from an earlier pass's scratch.
  const bool is_shared = workspace.dedup_peers.contains("dedup:" + dataset.label());
  const ShuffleOptions options{.dataset = dataset,
                               .scratch = workspace.scratch,
                               .seed = pipeline.job().seed,
                               .epochs = epochs,
                               .first_record = first_record,
                               .block_bytes = pipeline.block_bytes(),
                               .identity = is_shared ? std::nullopt : workspace.identity,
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
