#pragma once

// The readers of a corpus use this class for files on disk, including their own temporary ones.

#include "nodes/common/io/file.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain {

/// A file of this machine, as a StoredFile.
class LocalFile final : public StoredFile {
 public:
  /// Opens a regular file. It holds a descriptor only while those are not scarce.
  explicit LocalFile(const Path& path) : file_(path, File::Mode::read) { file_.release_if_scarce(); }

  struct Temporary {};
  /// Makes an empty file with no name in `folder`, to append to and read back.
  LocalFile(Temporary /*tag*/, const Path& folder) : file_(File::temporary(folder)) {}

  uint64_t size() const override { return file_.size(); }
  size_t read_at(uint64_t offset, std::span<char> bytes) const override { return file_.read_at(offset, bytes); }
  void append(std::string_view bytes) { file_.write(bytes); }

 private:
  File file_;
};

}  // namespace flowtrain
