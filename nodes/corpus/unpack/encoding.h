#pragma once

// These classes find out whether a file is text, and in which encoding. Each error names the file, and says what to do.

#include <iconv.h>

#include "nodes/corpus/unpack/layers.h"

namespace flowtrain {

/// A file's content as UTF-8, less any byte-order mark. UTF-16 and UTF-32 need that mark, and a unit of theirs that is
/// no character becomes a byte that is not UTF-8. It throws at once if the file's head shows that it is no such text.
class Utf8Text final : public ByteSource {
 public:
  /// Nothing may have been taken from `layers`, which must outlive it.
  explicit Utf8Text(Layers& layers);
  ~Utf8Text() override;

  /// `out` must have room for `least_room` bytes.
  size_t read(std::span<char> out) override;

  static constexpr size_t least_room = 4;

 private:
  Layers& layers_;
  std::string_view encoding_;
  size_t unit_ = 1;
  iconv_t converter_ = nullptr;
};

/// Tells a file in another encoding from UTF-8 with some bad lines, by its first lines that are not ASCII. Only the
/// lines decide, and not how they are grouped.
class EncodingCheck {
 public:
  /// `name` must outlive it.
  explicit EncodingCheck(const std::string& name) : name_(name) {}

  /// Checks the file's next whole lines.
  void add(std::string_view lines);
  void finish();
  /// Keeps offsets out of the errors, for lines that a converter has made.
  void give_no_offsets() { gives_offsets_ = false; }

 private:
  void note(std::string_view line);

  const std::string& name_;
  uint64_t bytes_ = 0;
  uint64_t good_ = 0;
  uint64_t bad_ = 0;
  uint64_t bad_bytes_ = 0;
  uint64_t controls_ = 0;  ///< How many control characters the bad lines hold.
  uint64_t first_bad_ = 0;
  bool decided_ = false;
  bool gives_offsets_ = true;
};

}  // namespace flowtrain
