#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

namespace flowtrain {

/// One temporary file that lends extents to many, so that thousands of them take one descriptor. Thread-safe.
class SharedFile {
 public:
  static constexpr uint64_t extent_bytes = 256 << 10;

  /// It closes the descriptor when it goes.
  explicit SharedFile(int descriptor) : descriptor_(descriptor) {}
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  int descriptor() const { return descriptor_; }
  /// Gives an extent's offset.
  uint64_t lend();
  /// Their room goes back to the disk, where the file system can do that.
  void take_back(const std::vector<uint64_t>& extents);

 private:
  int descriptor_;
  std::mutex mutex_;
  std::vector<uint64_t> unused_;
  uint64_t end_ = 0;
};

}  // namespace flowtrain
