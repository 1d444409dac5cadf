#include "nodes/wiring/columns.h"

#include <algorithm>

#include "nodes/corpus/columnar/loader.h"
#include "nodes/corpus/columnar/parse_rows.h"
#include "nodes/corpus/columnar/read_tables.h"
#include "nodes/corpus/parse/parse.h"
#include "nodes/wiring/files.h"

namespace flowtrain {
namespace {

graph::Stream<TableSlice> wire_slices(Pipeline& pipeline, const TableReading& reading,
                                      const std::shared_ptr<PassGate>& passes) {
  const std::function<void()> hurry = pipeline.await_turn(passes);
  const auto read = [reading, passes](const graph::Outlet<TableSlice>& outlet) {
    const auto wanted = [&](uint64_t pass) {
      const auto waiting = outlet.blocked();
      return passes->await(pass, outlet.unwanted());
    };
    for (uint64_t pass = passes->first(); wanted(pass) && slice_tables(reading, pass, outlet);) ++pass;
  };
  graph::NodeSpec spec = pipeline.spec("read", reading.dataset.label());
  spec.may_share_thread = reading.dataset.stream().empty();  // It would wait for the stream's writer.
  const graph::Stream<TableSlice> slices = graph::source<TableSlice>(pipeline.graph(), spec, read);
  slices.edge->from.on_demand = hurry;
  return slices;
}

graph::Stream<TableRows> wire_rows(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                   const std::shared_ptr<PassGate>& passes) {
  const Job& job = pipeline.job();
  const columnar::Plugin& plugin = arrow_plugin(
      dataset.key() + ": reading " + (dataset.container == Dataset::Container::parquet ? "Parquet" : "Arrow files"));
  graph::NodeSpec spec = pipeline.parallel_spec("decompress", dataset);
  // In a large mix, the datasets already keep the threads busy between them.
  constexpr size_t large_mix = 16;
  if (!pipeline.wires_a_turn() && job.data.size() > large_mix && job.nodes.at("decompress").workers == 0)
    spec.workers = 1;

  // Only reading a file tells how large its pages are. Usual ones are reserved for, and larger ones are leased.
  const size_t block = pipeline.block_bytes();
  const uint64_t readers = spec.workers * std::max<uint64_t>(job.data.size(), 1);
  const uint64_t worker_bytes = std::clamp<uint64_t>(job.memory / (8 * readers), 4 * block, 32 * block);
  const uint64_t for_leases = job.memory / 4;
  const uint64_t blocks_ahead = std::min<uint64_t>((job.memory >> 20) / (uint64_t{16} * spec.workers), 64);
  const size_t ahead = spec.workers == 1 ? 0 : std::max(spec.buffer, dataset.held_out() ? 0 : blocks_ahead * block);
  pipeline.reserve((worker_bytes + ahead) * spec.workers, "row groups in parallel", "lower node.decompress.workers");
  pipeline.expect_leases(dataset.held_out() ? for_leases / 4 : for_leases);

  const TableReading reading{.dataset = dataset,
                             .plugin = plugin,
                             .block_bytes = block,
                             .budget = pipeline.budget(),
                             .worker_bytes = worker_bytes,
                             .parallel_bytes = worker_bytes / 2 + for_leases / (2 * readers),
                             .scratch = workspace.scratch.folder(),
                             .oversize = pipeline.oversize()};
  const graph::Stream<TableSlice> slices = wire_slices(pipeline, reading, passes);
  return graph::crew<TableRows>(pipeline.graph(), std::move(spec), slices, ahead,
                                [reading](graph::Crew::Task& task) { decode_slices(reading, task); });
}

}  // namespace

graph::Stream<RecordBlock> wire_columns(Pipeline& pipeline, const Workspace& workspace, const Dataset& dataset,
                                        const std::shared_ptr<PassGate>& passes) {
  const bool hashed = may_be_read_twice(pipeline.job(), workspace, dataset, *passes);
  const graph::Stream<TableRows> rows = wire_rows(pipeline, workspace, dataset, passes);
  return graph::stateful(pipeline.graph(), pipeline.parallel_spec("parse", dataset), rows, RowCounter(),
                         [&dataset, hashed](TableRows some) {
                           RecordBlock block = parse_rows(dataset, std::move(some));
                           if (hashed) block.account.digest = digest_of(block);
                           return block;
                         });
}

}  // namespace flowtrain
