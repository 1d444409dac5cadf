#include "nodes/job/pipeline.h"

#include <fmt/core.h>

#include <bit>

#include "graph/drawing.h"
#include "nodes/common/errors.h"
#include "nodes/corpus/decompress.h"
#include "nodes/corpus/dedup.h"
#include "nodes/corpus/parse.h"
#include "nodes/corpus/read.h"
#include "nodes/corpus/shuffle.h"

namespace flowtrain {
namespace {

constexpr size_t largest_block = size_t{1} << 20;
constexpr size_t smallest_block = size_t{1} << 10;
static_assert(smallest_block >= Decompressor::least_chunk_bytes);
constexpr size_t blocks_a_buffer = 4;

/// How many blocks of text one of the node's messages may weigh: a byte can become a token of four.
size_t weight_of(const std::string& kind) { return kind == "tokenize" ? 4 : 1; }

}  // namespace

std::unique_ptr<Pipeline> Pipeline::fit(const Job& job, const std::function<void(Pipeline&)>& wire) {
  size_t block = largest_block;
  for (const auto& [kind, options] : job.nodes) {
    // A message that is larger than its buffer would pass its bound.
    if (options.buffer != 0) block = std::min<size_t>(block, options.buffer / (2 * weight_of(kind)));
  }
  for (block = std::max(std::bit_floor(block), smallest_block);; block /= 2) {
    auto pipeline = std::make_unique<Pipeline>(job, block);
    wire(*pipeline);
    const uint64_t in_flight = pipeline->bytes_in_flight();
    const uint64_t needed = in_flight + pipeline->pool_bytes_;
    // Most of the budget is for what grows with the corpus. Buffers that the job sets do not shrink, and are let be.
    const bool modest = in_flight - pipeline->bytes_in_set_buffers() <= job.memory / 8;
    if (needed <= job.memory && (modest || block == smallest_block)) {
      pipeline->budget_.set_aside(needed);
      return pipeline;
    }
    if (block > smallest_block) continue;
    const bool pools = pipeline->pool_bytes_ > 0;
    throw UsageError(fmt::format(
        "resources.memory is {}, but this job needs at least {} MiB: {} for buffers{}.\n  Raise resources.memory{}.",
        graph::format_bytes(job.memory), (needed >> 20) + 1, graph::format_bytes(in_flight),
        pools ? " and " + graph::format_bytes(pipeline->pool_bytes_) + " for pools of batches" : "",
        pools ? ", or lower batch.pool" : ""));
  }
}

Pipeline::Pipeline(const Job& job, size_t block_bytes)
    : job_(job), block_bytes_(block_bytes), budget_(job.memory), graph_(job.threads) {}

graph::Stream<RecordBlock> Pipeline::records(const Dataset& dataset, Epochs epochs) {
  std::vector<graph::Stream<Chunk>> sides;
  for (const Side& side : dataset.sides) {
    const std::string label = side.name.empty() ? dataset.label() : dataset.label() + "." + side.name;
    const auto read = [&side, epochs, bytes = block_bytes_](const graph::Outlet<Chunk>& outlet) {
      read_side(side, epochs, bytes, [&](Chunk chunk) { return outlet.put(std::move(chunk)); });
    };
    const auto chunks = graph::source<Chunk>(graph_, spec("read", label), read);
    sides.push_back(graph::stateful(graph_, spec("decompress", label), chunks, Decompressor(side, block_bytes_)));
  }
  const auto parsed = graph::merge(graph_, parallel_spec("parse", dataset), sides, LineCutter(dataset, block_bytes_),
                                   [&dataset](const Lines& lines) { return parse_lines(dataset, lines); });
  if (!dataset.dedup) return parsed;
  return graph::stateful(graph_, spec("dedup", dataset.label()), parsed, Deduplicator(dataset, budget_));
}

graph::Stream<RecordBlock> Pipeline::ordered_records(const Dataset& dataset, Epochs epochs) {
  if (dataset.shuffle == Dataset::Shuffle::none) return records(dataset, epochs);
  const auto once = records(dataset, {});
  return graph::stateful(graph_, spec("shuffle", dataset.label()), once,
                         Shuffler(dataset, {job_.seed, epochs, block_bytes_}, budget_));
}

graph::Stream<Batch> Pipeline::batches(graph::Stream<RecordBlock> input, const Dataset& dataset, bool announce,
                                       const Vocabulary* vocabulary, const Batcher::Options& options) {
  // Four bytes a token, and as much again for the index and for growing.
  const BatchOptions& batch = options.batch;
  const int64_t pool_tokens = std::max(batch.pool, std::min(batch.tokens, batch.sequences * batch.length));
  pool_bytes_ += pool_tokens * 8 * (job_.model->has_source() ? 2 : 1);

  // The training data has one of each, however many datasets it is made of.
  graph::NodeSpec tokenizer = parallel_spec("tokenize", dataset);
  if (!dataset.held_out()) tokenizer.label.clear();
  const auto tokens =
      graph::stateful(graph_, tokenizer, input, RecordSeeker(Tally(dataset, announce), options.start.record),
                      [vocabulary](const TokenizeTask& task) { return tokenize(*vocabulary, task); });
  return graph::merge<TokenBlock>(graph_, spec("batch", tokenizer.label), {tokens}, Batcher(dataset, options));
}

graph::NodeSpec Pipeline::spec(const std::string& kind, const std::string& label) const {
  const auto options = job_.nodes.find(kind);
  const bool set = options != job_.nodes.end() && options->second.buffer != 0;
  return {kind, label, set ? options->second.buffer : block_bytes_ * std::max(blocks_a_buffer, 2 * weight_of(kind))};
}

graph::NodeSpec Pipeline::parallel_spec(const std::string& kind, const Dataset& dataset) const {
  // Each worker holds blocks, so more than can be kept busy would only take memory.
  const int useful = dataset.held_out() ? 2 : kind == "parse" ? 4 : 16;
  graph::NodeSpec result = spec(kind, dataset.label());
  result.workers = job_.nodes.at(kind).workers != 0 ? job_.nodes.at(kind).workers : std::min(job_.threads, useful);
  return result;
}

uint64_t Pipeline::bytes_in_flight() const {
  uint64_t bytes = 0;
  for (const graph::Node& node : graph_.nodes()) {
    bytes += node.outputs.size() * node.spec.buffer;
    bytes += (size_t{2} * node.spec.workers + node.inputs.size()) * weight_of(node.spec.kind) * block_bytes_;
  }
  return bytes;
}

uint64_t Pipeline::bytes_in_set_buffers() const {
  uint64_t bytes = 0;
  for (const graph::Node& node : graph_.nodes()) {
    if (job_.nodes.contains(node.spec.kind)) bytes += node.outputs.size() * job_.nodes.at(node.spec.kind).buffer;
  }
  return bytes;
}

}  // namespace flowtrain
