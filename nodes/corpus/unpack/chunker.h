#pragma once

#include <functional>

#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/unpack/layers.h"

namespace flowtrain {

/// Gathers the text of consecutive shards into chunks of whole lines. The text is decoded straight into them.
class Chunker {
 public:
  /// What there was to see of a shard.
  struct Shape {
    bool empty = false;
    bool ends_lines_with_cr = false;  ///< It has several CRs, and no LF.
    bool overlong = false;            ///< It was read only up to a line that passes the limit.
    bool ends_with_zeros = false;     ///< As a file does whose room was taken before its content came.
  };

  /// Gives a graph::Permit for so much memory, and may wait for it.
  using Admit = std::function<std::shared_ptr<void>(size_t bytes)>;

  /// `pool` must outlive it. A line that is far longer than the pool's size gets a chunk of its own, with a permit.
  Chunker(const BytesPool& pool, std::function<void(Chunk)> send, Admit admit = {})
      : pool_(pool), send_(std::move(send)), admit_(std::move(admit)) {}

  /// Throws if the content is not text, or not in an encoding that we read.
  Shape add(Layers& shard);
  /// Sends the whole lines so far. The shard's source may call it while `add` waits for it.
  void flush() { send(true); }
  /// Sends the rest, even if there is none.
  void finish();

 private:
  void make_room();
  void open_part(const std::string& name);
  void send(bool in_use);

  const BytesPool& pool_;
  std::function<void(Chunk)> send_;
  Admit admit_;
  Bytes memory_;
  size_t sent_ =
      0;  ///< In `memory_`: the text before this is sent, that before `whole_` is lines, and `filled_` ends it.
  size_t whole_ = 0;
  size_t filled_ = 0;
  Chunk chunk_;
};

}  // namespace flowtrain
