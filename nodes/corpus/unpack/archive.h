#pragma once

// This header reads archives through libarchive.

#include <exception>

#include "nodes/corpus/unpack/layers.h"

struct archive;

namespace flowtrain {

/// A tar or zip archive's members, in the order in which they are stored. As a ByteSource it gives the current one.
/// Whatever is damaged throws with the name and the offset.
class Archive final : public ByteSource {
 public:
  struct Member {
    enum class Type : std::uint8_t { file, link, other };

    std::string name;  ///< The member's path, with no "./" or "/" in front.
    uint64_t size = 0;
    Type type = Type::other;
  };

  /// Opens the archive that is the content of `layers`. A zip needs that content as a `file` too, and a tar is faster
  /// with it. All three arguments must outlive the archive.
  Archive(Layers& layers, const StoredFile* file, ReadContext& context);

  /// Moves on to the next member. Returns null at the end, by when a compression around the archive has been checked
  /// too.
  const Member* next();
  size_t read(std::span<char> out) override;

 private:
  struct Callbacks;

  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void fail() const;

  Layers& layers_;
  const StoredFile* file_;
  ReadContext& context_;
  uint64_t size_;
  uint64_t at_ = 0;
  size_t stride_ = 0;  ///< How much to read next. It grows while nothing is skipped.
  std::unique_ptr<char[]> buffer_;
  std::exception_ptr error_;  ///< What a callback could not throw through libarchive.
  Member member_;
  bool in_member_ = false;
  bool gave_data_ = false;  ///< Whether the current member has given any bytes.
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace flowtrain
