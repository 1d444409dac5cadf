#pragma once

// The decompress node cuts its output into chunks here.

#include <functional>

#include "nodes/corpus/convert/converter.h"
#include "nodes/corpus/source/chunk.h"
#include "nodes/corpus/unpack/layers.h"

namespace flowtrain {

/// Gathers the text of consecutive shards into chunks of whole lines. The text is decoded straight into them.
class Chunker {
 public:
  /// What there was to see of a shard.
  struct Shape {
    bool empty = false;
    bool ends_lines_with_cr = false;  ///< The shard has several CRs, and no LF.
    bool overlong = false;            ///< The shard was read only up to a line that passes the limit.
    /// The shard ends with zero bytes, as a file does whose room was taken before its content came.
    bool ends_with_zeros = false;
  };

  /// Gives a graph::Permit for so much memory, and may wait for it.
  using Admit = std::function<std::shared_ptr<void>(size_t bytes)>;

  /// `pool` must outlive it. A line that is far longer than the pool's size gets a chunk of its own, with a permit.
  Chunker(const BytesPool& pool, std::function<void(Chunk)> send, Admit admit = {})
      : pool_(pool), send_(std::move(send)), admit_(std::move(admit)) {}

  /// Reads a shard into chunks, and sends those that fill. Throws if the content is not text, or not in an encoding
  /// that we read. A `converter` makes lines of a shard that holds its rows in another way.
  Shape add(Layers& shard, std::unique_ptr<convert::Converter> converter = nullptr);
  /// Sends the whole lines so far. The shard's source may call it while `add` waits for it.
  void flush() { send(true); }
  /// Sends the remaining lines, or an empty chunk if there are none.
  void finish();

 private:
  void make_room();
  void open_part(const std::string& name, Chunk::Rows rows);
  void send(bool in_use);

  const BytesPool& pool_;
  std::function<void(Chunk)> send_;
  Admit admit_;
  Bytes memory_;
  /// In `memory_`, the text before `sent_` has been sent, that before `whole_` is whole lines, and `filled_` ends it.
  size_t sent_ = 0;
  size_t whole_ = 0;
  size_t filled_ = 0;
  Chunk chunk_;
};

}  // namespace flowtrain
