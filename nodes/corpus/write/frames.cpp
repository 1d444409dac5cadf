#include "nodes/corpus/write/frames.h"

#include "nodes/corpus/hash_set.h"
#include "nodes/corpus/write/compression.h"

namespace flowtrain {
namespace {

[[noreturn]] void refuse_other_records() {
  throw std::runtime_error(
      "the records are not those that the earlier start wrote, so the files have changed, or a `command` does not "
      "repeat itself.\n  Begin anew with --restart.");
}

}  // namespace

Framer::Framer(const WriteOptions& options, std::span<const FramePlace> start) : options_(options) {
  for (const FramePlace& place : start)
    lanes_.push_back({.fill = place.first_fill, .place = {.first_fill = place.first_fill}, .start = place});
}

void Framer::push(FormattedBlock block) {
  Frame last{.permits = std::move(block.permits)};
  for (size_t target = 0; target < lanes_.size(); ++target) {
    add(target, block.lines[target]);
    Lane& lane = lanes_[target];
    last.fills[target] = lane.fill;
    if (!block.news.ends_dataset) continue;
    const bool ends_job = block.news.dataset == options_.order.back();
    if (ends_job || !lane.pending.empty()) emit(target, ends_job);
    if (lane.place.frames < lane.start.frames) refuse_other_records();
    lane.start = lane.place = {.first_fill = lane.fill};
  }
  last.news = std::move(block.news);
  ready_.push_back(std::move(last));
}

std::optional<Frame> Framer::pull() {
  if (ready_.empty()) return std::nullopt;
  Frame frame = std::move(ready_.front());
  ready_.pop_front();
  return frame;
}

void Framer::add(size_t target, std::string_view lines) {
  Lane& lane = lanes_[target];
  const uint64_t most = options_.shard_size == 0 ? UINT64_MAX : options_.shard_size;
  while (!lines.empty()) {
    const size_t wanted = Frame::usual_bytes - lane.pending.size();
    size_t taken = lines.size() <= wanted ? lines.size() : lines.find('\n', wanted - 1) + 1;
    const uint64_t room = most - std::min(most, lane.fill);
    bool ends_shard = false;
    if (taken > room) {
      taken = lines.substr(0, room).rfind('\n') + 1;
      // A line that is larger than a shard has one to itself.
      ends_shard = taken > 0 || lane.fill > 0;
      if (!ends_shard) taken = lines.find('\n') + 1;
    }
    lane.pending += lines.substr(0, taken);
    lane.fill += taken;
    lines.remove_prefix(taken);
    if (ends_shard || lane.pending.size() >= Frame::usual_bytes) emit(target, ends_shard);
  }
}

void Framer::emit(size_t target, bool ends_shard) {
  Lane& lane = lanes_[target];
  Frame frame{.target = target, .text = std::exchange(lane.pending, {}), .ends_shard = ends_shard};
  frame.begins_shard = lane.fill == frame.text.size();
  if (ends_shard) lane.fill = 0;
  lane.place.hash = TextHash::of(frame.text, lane.place.hash).low;
  if (++lane.place.frames == lane.start.frames && lane.place.hash != lane.start.hash) refuse_other_records();
  frame.place = lane.place;
  if (lane.place.frames > lane.start.frames) ready_.push_back(std::move(frame));
}

Frame compress_frame(const WriteOptions& options, Frame frame) {
  if (frame.news) return frame;
  frame.records = std::ranges::count(frame.text, '\n');
  const std::string& compression =
      frame.target == 1 && options.dropped ? options.dropped->compression : options.kept.compression;
  // A compressed file with no lines must still have a frame.
  if (!compression.empty() && (!frame.text.empty() || frame.begins_shard))
    frame.text = compress(compression, frame.text);
  return frame;
}

}  // namespace flowtrain
