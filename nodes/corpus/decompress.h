#pragma once

#include <memory>
#include <optional>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/chunk.h"
#include "nodes/corpus/dataset.h"
#include "nodes/corpus/gzip.h"

namespace flowtrain {

/// Turns chunks of plain or gzip files into chunks of their text, less any byte-order mark. A file's content decides
/// which it is. A damaged file throws before its last chunk is given, and so does one of a kind that we do not read.
class Decompressor {
 public:
  /// A file's first chunk, in and out, must have this many bytes or all of them, since its kind is told from it.
  static constexpr size_t least_chunk_bytes = 512;

  /// `side` must outlive it.
  Decompressor(const Side& side, size_t chunk_bytes) : side_(side), chunk_bytes_(chunk_bytes) {}

  void push(Chunk chunk);
  void finish() {}
  std::optional<Chunk> pull();

 private:
  std::optional<Chunk> next_text();
  std::optional<Chunk> inflate();

  const Side& side_;
  size_t chunk_bytes_;
  std::optional<Chunk> input_;
  size_t taken_ = 0;  ///< Of the input's bytes.
  std::unique_ptr<GzipReader> gzip_;
  std::string output_;
  size_t filled_ = 0;
  bool input_starts_file_ = true;
  bool output_starts_file_ = true;
};

}  // namespace flowtrain
