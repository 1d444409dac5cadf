#include "nodes/wiring/pipeline.h"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "graph/drawing.h"
#include "nodes/common/errors.h"
#include "nodes/common/node_kinds.h"
#include "nodes/common/text/wording.h"
#include "nodes/profile/watchers.h"

namespace flowtrain {
namespace {

constexpr size_t largest_block = size_t{1} << 20;
constexpr size_t smallest_block = size_t{1} << 10;
constexpr size_t blocks_a_buffer = 4;
constexpr size_t widest_queue = 8;
/// About what a node takes by itself, and the stack of one that blocks.
constexpr uint64_t node_bytes = 4 << 10;
constexpr uint64_t stack_bytes = 16 << 10;

/// A stage's outputs share their items.
size_t buffers_of(const graph::Node& node) { return node.body ? node.outputs.size() : 1; }

}  // namespace

std::unique_ptr<Pipeline> Pipeline::fit(const Job& job, uint64_t held, const std::function<void(Pipeline&)>& wire) {
  size_t block = largest_block;
  for (const auto& [kind, options] : job.nodes) {
    // A message that is larger than its buffer would pass its bound.
    if (options.buffer != 0) block = std::min<size_t>(block, options.buffer / (2 * node_kind(kind).weight));
  }
  for (block = std::max(std::bit_floor(block), smallest_block);; block /= 2) {
    auto pipeline = std::make_unique<Pipeline>(job, block);
    if (held > 0) pipeline->reserve(held, "held-out records", "hold out fewer");
    wire(*pipeline);
    const size_t width = pipeline->choose_width();
    // Most of the budget is for what grows with the corpus. Buffers that the job sets do not shrink, and are let be.
    const auto modest = [&](size_t size) {
      const Needs needed = pipeline->needs(size, width);
      return size == smallest_block || needed.in_flight - needed.in_set_buffers <= job.memory / 8;
    };
    const Needs needed = pipeline->needs(block, width);
    if (needed.bytes() <= job.memory && modest(block)) {
      pipeline->settle(needed, width);
      return pipeline;
    }
    if (block == smallest_block) pipeline->refuse(needed);
    while (!modest(block / 2)) block /= 2;
  }
}

size_t Pipeline::choose_width() const {
  size_t width = widest_queue;
  for (const uint64_t lasting = lasting_.reserved(); width > 1; width /= 2) {
    const Needs needed = needs(smallest_block, width);
    if (needed.reserved() - lasting <= job_.memory / 4 && needed.bytes() <= job_.memory) break;
  }
  return width;
}

void Pipeline::settle(const Needs& needed, size_t width) {
  for (const graph::Node& node : graph_.nodes()) leases_ += node_bytes + (node.body ? stack_bytes : 0);
  uint64_t spare = job_.memory - needed.bytes();
  const uint64_t for_huge_records = std::min(job_.memory / 16, spare / 4);
  spare -= for_huge_records;
  shared_bytes_ = claims_.empty() ? 0 : spare - std::min(spare / 2, leases_);
  weights_ = needed.weights;
  budget_.set_aside(needed.bytes() + shared_bytes_);
  oversize_->watch(graph_, for_huge_records);
  for (ReadingQueue& queue : queues_) queue.open(width);
  log_stalls(graph_, job_.stall_seconds);
  if (!job_.trace.empty() && job_.devices.machines->leads()) write_trace(graph_, job_.trace);
  for (const auto& observe : job_.observers) observe(graph_);
}

std::function<void()> Pipeline::in_turn(Queue queue, const Dataset& dataset, const std::function<void()>& wire) {
  if (dataset.split_off || !dataset.stream().empty()) {
    wire();
    return [] {};
  }
  turns_.push_back({.queue = queue, .first_node = graph_.nodes().size()});
  turn_open_ = true;
  wire();
  turn_open_ = false;
  turns_.back().end_node = graph_.nodes().size();
  return [&own = queues_[static_cast<size_t>(queue)], place = turns_.back().place] { own.leave(place); };
}

std::function<void()> Pipeline::await_turn(const std::shared_ptr<PassGate>& passes) {
  if (!turn_open_) return nullptr;
  Turn& turn = turns_.back();
  ReadingQueue& queue = queues_[static_cast<size_t>(turn.queue)];
  turn.place = queue.join(passes);
  return [&queue, place = turn.place] { queue.hurry(place); };
}

Pipeline::Pipeline(const Job& job, size_t block_bytes)
    : job_(job), block_bytes_(block_bytes), budget_(job.memory), graph_(job.threads) {}

std::function<size_t()> Pipeline::claim(const graph::NodeSpec& node, int weight, size_t least) {
  reserve(least, "shuffle and dedup");
  claims_[node.name()] = {weight, least};
  open_needs().weights += weight;
  return [this, name = node.name()] { return memory_of(name); };
}

uint64_t Pipeline::memory_of(const std::string& node) const {
  const Claim& claim = claims_.at(node);
  return claim.least + shared_bytes_ / weights_ * claim.weight;
}

uint64_t Pipeline::least_memory() const { return needs(smallest_block, 1).bytes(); }

void Pipeline::release_claims() { budget_.give_back(shared_bytes_); }

void Pipeline::reserve(uint64_t bytes, const std::string& purpose, const std::string& way_out) {
  Reservation& reservation = open_needs().reservations[purpose];
  reservation = {reservation.bytes + bytes, way_out};
}

uint64_t Pipeline::Needs::reserved() const {
  uint64_t total = 0;
  for (const auto& entry : reservations) total += entry.second.bytes;
  return total;
}

Pipeline::Needs& Pipeline::Needs::operator+=(const Needs& other) {
  in_flight += other.in_flight;
  in_set_buffers += other.in_set_buffers;
  weights += other.weights;
  for (const auto& [purpose, more] : other.reservations)
    reservations[purpose] = {reservations[purpose].bytes + more.bytes, more.way_out};
  return *this;
}

void Pipeline::refuse(const Needs& needed) const {
  constexpr size_t most_parts = 8;
  std::vector<std::pair<std::string, Reservation>> sorted(needed.reservations.begin(), needed.reservations.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second.bytes; });
  std::vector<std::string> parts{graph::format_bytes(needed.in_flight) + " for buffers"};
  for (const auto& [purpose, reservation] : sorted)
    parts.push_back(graph::format_bytes(reservation.bytes) + " for " + purpose);
  const std::string way_out = sorted.empty() ? "" : sorted.front().second.way_out;
  throw UsageError(
      fmt::format("resources.memory is {}, but this job needs at least {} MiB: {}.\n  Raise resources.memory{}.",
                  graph::format_bytes(job_.memory), (needed.bytes() >> 20) + 1, listed(parts, most_parts),
                  way_out.empty() ? "" : ", or " + way_out));
}

size_t Pipeline::block_of(const std::string& label, size_t block_bytes) const {
  constexpr size_t bytes_a_dataset = 256;
  return label.empty()
             ? std::max(block_bytes, std::min(largest_block, std::bit_floor(job_.data.size() * bytes_a_dataset)))
             : block_bytes;
}

graph::NodeSpec Pipeline::spec(const std::string& kind, const std::string& label) const {
  const auto options = job_.nodes.find(kind);
  const bool set = options != job_.nodes.end() && options->second.buffer != 0;
  const size_t usual = block_of(label, block_bytes_) * std::max(blocks_a_buffer, 2 * node_kind(kind).weight);
  return {.kind = kind,
          .label = label,
          .buffer = set ? options->second.buffer : usual,
          .may_share_thread = !label.empty() && label != "prepare"};
}

graph::NodeSpec Pipeline::parallel_spec(const std::string& kind, const Dataset& dataset) const {
  // Each worker holds blocks, so more than can be kept busy would only take memory.
  const int useful = dataset.held_out() ? 2 : node_kind(kind).useful_workers;
  graph::NodeSpec result = spec(kind, dataset.label());
  result.workers = job_.nodes.at(kind).workers != 0 ? job_.nodes.at(kind).workers : std::min(job_.threads, useful);
  return result;
}

void Pipeline::add_buffers(size_t first_node, size_t end_node, size_t block_bytes, Needs& needs) const {
  for (size_t index = first_node; index < end_node; ++index) {
    const graph::Node& node = graph_.nodes()[index];
    const graph::NodeSpec& spec = node.spec;
    const size_t block = block_of(spec.label, block_bytes);
    const auto options = job_.nodes.find(spec.kind);
    const bool set = options != job_.nodes.end() && options->second.buffer != 0;
    const uint64_t buffers =
        buffers_of(node) * (set ? spec.buffer : spec.buffer * block / block_of(spec.label, block_bytes_));
    needs.in_flight += buffers;
    if (set) needs.in_set_buffers += buffers;
    const NodeKind& kind = node_kind(spec.kind);
    if (kind.role == NodeKind::Role::training && !spec.sets_pace) continue;  // Its batch is the first one's.
    const size_t inputs = kind.one_input_at_a_time || spec.label == "prepare" ? 1 : node.inputs.size();
    needs.in_flight += (size_t{2} * spec.workers * block + inputs * (kind.mixes ? block_bytes : block)) * kind.weight;
  }
}

Pipeline::Needs Pipeline::needs(size_t block_bytes, size_t width) const {
  Needs total = lasting_;
  std::array<std::vector<Needs>, 2> queued;
  size_t next_node = 0;
  for (const Turn& turn : turns_) {
    add_buffers(std::exchange(next_node, turn.end_node), turn.first_node, block_bytes, total);
    add_buffers(turn.first_node, turn.end_node, block_bytes,
                queued[static_cast<size_t>(turn.queue)].emplace_back(turn.needs));
  }
  add_buffers(next_node, graph_.nodes().size(), block_bytes, total);
  // Any of a queue may be read together, so the neediest count.
  for (std::vector<Needs>& queue : queued) {
    const auto end = queue.begin() + std::min<ptrdiff_t>(std::ssize(queue), static_cast<ptrdiff_t>(width));
    std::ranges::partial_sort(queue, end, std::greater(), &Needs::weights);
    for (auto each = queue.begin(); each != end; ++each) total.weights += each->weights;
    for (Needs& each : queue) each.weights = 0;
    std::ranges::partial_sort(queue, end, std::greater(), &Needs::bytes);
    for (auto each = queue.begin(); each != end; ++each) total += *each;
  }
  return total;
}

}  // namespace flowtrain
