#pragma once

// These interfaces pull bytes through layers: a file, its compression, an archive, a member's own compression.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "nodes/common/io/file.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain {

class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// Fills some of `out`, which is not empty. It gives 0 only at the end, and waits only when it has nothing.
  virtual size_t read(std::span<char> out) = 0;
  /// Gives the next bytes without copying them. They are valid until the next call. The view is empty at the end, or if
  /// this source cannot lend.
  virtual std::string_view lend() { return {}; }
};

/// Lets its reader see bytes before taking them.
class Lookahead final : public ByteSource {
 public:
  explicit Lookahead(ByteSource& source) : source_(source) {}

  /// The bytes at hand: at least `least` of them, which is at most a few KiB, unless the source ends first.
  std::string_view peek(size_t least);
  void skip(size_t count);
  size_t read(std::span<char> out) override;
  /// How many bytes were taken.
  uint64_t offset() const { return offset_; }

 private:
  ByteSource& source_;
  std::unique_ptr<char[]> buffer_;
  std::string_view ahead_;
  uint64_t offset_ = 0;
};

/// Reads the bytes of a file from `start` up to `end`. The file must outlive it.
class FileRange final : public ByteSource {
 public:
  FileRange(const StoredFile& file, uint64_t start, uint64_t end) : file_(file), at_(start), end_(end) {}

  size_t read(std::span<char> out) override;

 private:
  const StoredFile& file_;
  uint64_t at_;
  uint64_t end_;
};

/// What the layers tell whoever reads through them. It may end the reading by throwing.
class ReadContext {
 public:
  virtual ~ReadContext() = default;

  /// A decoder of the named file is about to take this much more memory. If it throws, nothing was taken.
  virtual void hold(uint64_t bytes, const std::string& name) = 0;
  virtual void release(uint64_t bytes) noexcept = 0;
  /// About this many bytes were decoded.
  virtual void worked(size_t bytes) = 0;
  /// Whether this context wants to hear of a dictionary's whole size at once. Otherwise it hears of what has been
  /// filled.
  virtual bool looks_ahead() const { return true; }
  /// Whether the bytes come from a writer who may pause.
  virtual bool live() const { return false; }
};

}  // namespace flowtrain
