#pragma once

// Scratch files with no name lie in a SharedFile where descriptors are scarce.

#include <cstdint>
#include <mutex>
#include <vector>

namespace flowtrain {

/// One temporary file that lends extents to many, so that thousands of them take one descriptor. Thread-safe.
class SharedFile {
 public:
  static constexpr uint64_t extent_bytes = 256 << 10;

  /// Takes ownership of the descriptor, and closes it when this object goes.
  explicit SharedFile(int descriptor) : descriptor_(descriptor) {}
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  int descriptor() const { return descriptor_; }
  /// Lends an unused extent, and gives its offset.
  uint64_t lend();
  /// Takes extents back, to lend them again. Their room goes back to the disk, where the file system can do that.
  void take_back(const std::vector<uint64_t>& extents);

 private:
  int descriptor_;
  std::mutex mutex_;
  std::vector<uint64_t> unused_;
  uint64_t end_ = 0;
};

}  // namespace flowtrain
