#pragma once

// The compress node gathers a `[write]`'s lines into frames, and compresses each by itself. Where a frame ends depends
// only on the lines, so neither threads, nor memory, nor a resume change a file's bytes.

#include <deque>

#include "nodes/corpus/write/format.h"

namespace flowtrain {

/// How far a target's lines of one dataset have been cut into frames. A resume cuts them again, and passes over these.
struct FramePlace {
  uint64_t first_fill = 0;  ///< The bytes of lines that the open shard had when the dataset began.
  uint64_t frames = 0;
  uint64_t hash = 0;  ///< A hash of those frames' lines.
};

/// Whole lines for one target, or else the news of a block, which follows all the frames that the block completed.
struct Frame {
  /// A frame ends with the line that takes it to this size, or sooner where its shard or its dataset ends.
  static constexpr size_t usual_bytes = 1 << 20;

  size_t target = 0;
  std::string text;
  uint64_t records = 0;
  bool begins_shard = false;
  bool ends_shard = false;
  FramePlace place;  ///< The target's place after this frame.
  std::optional<BlockNews> news;
  std::array<uint64_t, 2> fills{};  ///< With `news`, the bytes of lines in each target's open shard.
  Permits permits;

  size_t bytes() const { return sizeof(*this) + text.size(); }
};

/// The serial half of the compress node. Throws if the frames that it passes over differ from those of `start`.
class Framer {
 public:
  /// `start` has a place for each target, in the first dataset that comes. `options` must outlive the framer.
  Framer(const WriteOptions& options, std::span<const FramePlace> start);

  void push(FormattedBlock block);
  void finish() {}
  std::optional<Frame> pull();

 private:
  struct Lane {
    std::string pending;
    uint64_t fill = 0;  ///< The bytes of lines in the open shard, with those that are pending.
    FramePlace place;
    FramePlace start;
  };

  void add(size_t target, std::string_view lines);
  void emit(size_t target, bool ends_shard);

  const WriteOptions& options_;
  std::vector<Lane> lanes_;
  std::deque<Frame> ready_;
};

/// The parallel half of the compress node.
Frame compress_frame(const WriteOptions& options, Frame frame);

}  // namespace flowtrain
