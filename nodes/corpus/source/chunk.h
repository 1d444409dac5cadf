#pragma once

// A StoredChunk travels from a side's read node to its decompress node, and a Chunk from there to the parse node.

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// Memory that is not cleared first. `spare` more bytes may be read past its end, as simdjson does.
struct Bytes {
  static constexpr size_t spare = 64;

  static Bytes copy_of(std::string_view text);

  std::shared_ptr<char[]> data;
  size_t size = 0;
  std::shared_ptr<void> permit;  ///< A graph::Permit, where it was taken for a huge line.
};

/// Gives out memory of one size, and takes it back, so that the system need not clear fresh pages for each chunk.
/// It keeps none once all is back. Thread-safe. What it gave may outlive it.
class BytesPool {
 public:
  explicit BytesPool(size_t size) : size_(size) {}

  size_t size() const { return size_; }
  /// Returns memory of at least `size()` bytes, and of at least `least`.
  Bytes take(size_t least = 0) const;

 private:
  struct Shelf {
    std::mutex mutex;
    std::vector<std::unique_ptr<char[]>> unused;
    size_t lent = 0;
  };

  size_t size_;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

/// Bytes of a side's files as they are stored: part of one, or several small ones. Every file gives at least one piece.
struct StoredChunk {
  struct Piece {
    size_t file = 0;   ///< An index into the side's files.
    size_t end = 0;    ///< Where the piece ends in `memory`, and the next begins.
    double share = 0;  ///< The whole file's share of the side's bytes.
    uint64_t file_bytes = 0;
    bool ends_file = false;
  };

  Bytes memory;
  std::vector<Piece> pieces;
  uint64_t epoch = 0;
  bool ends_epoch = false;
  bool paused = false;  ///< A stream has no more for now.

  bool ends_task() const { return pieces.back().ends_file; }
  size_t bytes() const { return sizeof(*this) + memory.size + pieces.size() * sizeof(Piece); }
};

/// Whole lines of a side's shards, each ended by LF. A shard is a file, or a member of an archive. Every shard gives at
/// least one part.
struct Chunk {
  /// What a shard's lines stand for.
  enum class Rows : std::uint8_t {
    lines,     ///< They are the file's own.
    records,   ///< Each is an element of a JSON array.
    segments,  ///< Each is a segment of SGML.
    tagged,    ///< Each is a row of a table or a TMX file, and ends with a RowTag.
  };

  struct Part {
    std::string name;
    size_t end = 0;  ///< Where the part ends in `text`, and the next begins.
    bool ends_shard = false;
    bool overlong = false;  ///< The next line passes `longest_line`, and nothing follows.
    Rows rows = Rows::lines;
  };

  static constexpr size_t longest_line = size_t{64} << 20;

  Bytes memory;
  std::string_view text;  ///< The lines, which lie in `memory`.
  std::vector<Part> parts;
  size_t part_bytes = 0;
  double share = 0;  ///< About how much of the side the chunk is.
  uint64_t epoch = 0;
  bool ends_epoch = false;

  size_t bytes() const { return sizeof(*this) + memory.size + part_bytes; }
};

}  // namespace flowtrain
