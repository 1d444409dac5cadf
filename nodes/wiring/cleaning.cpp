#include "nodes/wiring/cleaning.h"

#include "graph/stages.h"
#include "nodes/corpus/clean/dedup.h"
#include "nodes/corpus/clean/filter.h"
#include "nodes/corpus/clean/minhash.h"
#include "nodes/corpus/rejects.h"
#include "nodes/corpus/riders.h"

namespace flowtrain {
namespace {

using Records = graph::Stream<RecordBlock>;

/// Numbers each pass's records and rejects from 0, after a cleaner that made several of one.
class Renumberer : public graph::OneToOne<RecordBlock> {
 public:
  void push(RecordBlock block) {
    in_order_of_numbers(
        block, [&](size_t record) { block.numbers[record] = number_++; },
        [&](RecordBlock::Reject& reject) { reject.number = number_++; });
    if (block.ends_epoch) number_ = 0;
    emit(std::move(block));
  }

 private:
  uint64_t number_ = 0;
};

/// A job that only cleans has every core for that.
graph::NodeSpec cleaner_spec(const Pipeline& pipeline, const std::string& kind, const Dataset& dataset) {
  constexpr int most_workers = 32;
  const Job& job = pipeline.job();
  graph::NodeSpec spec = pipeline.parallel_spec(kind, dataset);
  if (job.write && job.nodes.at(kind).workers == 0) spec.workers = std::min(job.threads, most_workers);
  return spec;
}

Records wire_cleaners(Pipeline& pipeline, const Dataset& dataset, Records records) {
  const Cleaner* last_reader = nullptr;
  for (const Cleaner& cleaner : dataset.cleaners) last_reader = cleaner.reads_riders ? &cleaner : last_reader;
  std::map<std::string, int> uses;
  for (const Cleaner& cleaner : dataset.cleaners) {
    graph::NodeSpec spec = cleaner_spec(pipeline, cleaner.kind, dataset);
    if (const int use = ++uses[cleaner.kind]; use > 1) spec.label += "." + std::to_string(use);
    for (const auto& [path, bytes] : cleaner.models) pipeline.reserve_once(bytes, "the model " + path);
    if (cleaner.stream) {
      spec.workers = 1;
      spec.may_share_thread = false;  // It waits for another program.
      records = relay(pipeline, spec, records, cleaner.stream);
    } else {
      records = graph::parallel_map(
          pipeline.graph(), spec, records,
          [&dataset, &cleaner, ends_ride = &cleaner == last_reader && !dataset.keeps_riders](RecordBlock block) {
            block.keeps_rejects = dataset.keeps_rejects;
            cleaner.clean(block);
            if (ends_ride) remove_riders(block);
            return block;
          });
    }
    if (cleaner.splits)
      records = graph::stateful(pipeline.graph(), pipeline.spec(cleaner.kind, spec.label + ".numbers"), records,
                                Renumberer());
  }
  return records;
}

Records wire_dedup(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Records records, bool near,
                   bool may_withdraw) {
  graph::NodeSpec spec = pipeline.spec(near ? "near_dedup" : "dedup", dataset.label());
  const auto found = workspace.dedup_peers.find(spec.name());
  const DedupPeers* peers = found != workspace.dedup_peers.end() ? &found->second : nullptr;
  if (peers != nullptr) spec.may_share_thread = may_withdraw = false;  // It waits for other ranks.
  const auto memory = pipeline.claim(spec, dataset.held_out() ? 1 : near ? 32 : 8, DedupOptions::least_memory);
  const auto& against = pipeline.job().dedup_against;
  const Names others =
      !near && !dataset.held_out() && against.contains(dataset.name) ? against.at(dataset.name) : Names();
  return relay(pipeline, spec, records,
               [=, &workspace, &dataset, bytes = pipeline.block_bytes()](const RecordPorts& ports) {
                 DedupOptions options{dataset, workspace.scratch, bytes, memory(), may_withdraw, near, {}, peers};
                 for (const std::string& other : others)
                   options.earlier.push_back(workspace.record_hashes.at(other).get());
                 deduplicate(options, ports);
               });
}

}  // namespace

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

Records wire_cleaning(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset, Records records,
                      bool may_withdraw) {
  if (dataset.exclude_held_out && !dataset.cleaners.empty()) {
    graph::NodeSpec spec = pipeline.parallel_spec("filter", dataset);
    spec.label += ".raw";
    records = graph::parallel_map(pipeline.graph(), spec, records, [&workspace, &dataset](RecordBlock block) {
      return drop_raw_overlaps(dataset, workspace.held_out, std::move(block));
    });
  }
  records = wire_cleaners(pipeline, dataset, records);
  if (dataset.filter || dataset.hold_out > 0 || dataset.exclude_held_out) {
    records = graph::parallel_map(pipeline.graph(), pipeline.parallel_spec("filter", dataset), records,
                                  [&workspace, &dataset](RecordBlock block) {
                                    return filter_records(dataset, workspace.held_out, std::move(block));
                                  });
  }
  if (dataset.dedup)
    records = wire_dedup(pipeline, workspace, dataset, records, false, may_withdraw && !dataset.near_dedup);
  if (!dataset.near_dedup) return records;
  records = graph::parallel_map(
      pipeline.graph(), cleaner_spec(pipeline, "minhash", dataset), records,
      [options = *dataset.near_dedup](RecordBlock block) { return append_bands(options, std::move(block)); });
  return wire_dedup(pipeline, workspace, dataset, records, true, false);
}

}  // namespace flowtrain
