#pragma once

// This header puts the compression libraries behind one interface. Each checks whatever checksums its format has.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace flowtrain {

/// Decodes members of one format, one after another.
class Codec {
 public:
  struct Step {
    size_t taken = 0;
    size_t made = 0;
    bool ended = false;      ///< The member is over, and all of its output is given.
    std::string_view fault;  ///< What is wrong with the input, if anything, such as "checksum is wrong".
    uint64_t memory = 0;     ///< If not 0, the codec needs this much in all, and takes it in the next step.
  };

  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  /// Begins a member, and must be called before each. `head` is as much of the member as `is_whole_head` asks, or all
  /// that there is. Returns the memory that the member will take, beyond a small fixed part.
  virtual uint64_t begin(std::string_view head) = 0;
  /// Decodes until `in` or `out` runs out, or less far. With no input, it gives output that had no room before.
  virtual Step decode(std::string_view in, std::span<char> out) = 0;
};

class StoredFile;

/// What an xz decoder takes that asks for `memory`, once it has made so much: it touches no more of its dictionary.
inline uint64_t xz_memory_in_use(uint64_t memory, uint64_t made) { return std::min(memory, made + (64 << 10)); }

/// The size of an xz file's content, from its index. The largest number if that cannot be read.
uint64_t xz_content_bytes(const StoredFile& file);

/// Whether this is enough of a member's start for `compression_of` and Codec::begin. It never asks for bytes past the
/// member's end, since a stream's writer may pause there.
bool is_whole_head(std::string_view head);

struct Compression {
  std::string_view name;  ///< The name of the format, and of its command.
  std::string_view suffix;
  std::string_view signature;
  std::unique_ptr<Codec> (*make)();
};

extern const std::array<Compression, 5> compressions;

/// Returns the compression of the member that begins with these bytes, or null if they begin none.
const Compression* compression_of(std::string_view head);

}  // namespace flowtrain
