#pragma once

// This header wraps the system's file descriptors, and helps a process not to run out of them.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace flowtrain {

using Path = std::filesystem::path;

/// An open file or folder. Every failure throws std::system_error with its name.
class File {
 public:
  enum class Mode : std::uint8_t { read, replace, append };

  File(Path path, Mode mode);
  static File standard_output();
  /// Opens a FIFO or a device, for `read_within`. It does not wait for a writer. "/dev/fd/N" is that very descriptor.
  static File stream(const Path& path);
  /// Makes a file to write and read that has no name, so that it goes when this object or the process does.
  static File temporary(const Path& folder);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Gives fewer than `most` bytes only at the file's end.
  std::string read(size_t most);
  /// Fills `bytes` from `offset` on, as far as the file goes, and returns how far. It moves no position.
  size_t read_at(uint64_t offset, std::span<char> bytes) const;
  /// Reads what has arrived, which is 0 bytes only at the end. None if nothing arrives in time.
  std::optional<size_t> read_within(std::chrono::milliseconds time, std::span<char> bytes);
  void seek(uint64_t offset);
  void write(std::string_view bytes);
  void truncate(uint64_t length);
  /// Appends all of the bytes and adds their count to `length`, or throws and changes neither. The file must be open to
  /// append, and `length` bytes long.
  void append_whole(std::string_view bytes, uint64_t& length);
  /// Returns once the content is on disk.
  void sync();
  uint64_t size() const;
  /// What changes when a file is written to.
  struct Stamp {
    uint64_t size = 0;
    std::chrono::nanoseconds modified{};
    bool operator==(const Stamp&) const = default;
  };
  Stamp stamp() const;
  /// Maps the first `bytes` for reading, until the last copy of the result goes. Null if the system cannot.
  std::shared_ptr<std::byte> map(uint64_t bytes) const;
  const Path& path() const { return path_; }
  /// Takes a lock that ends with this object or the process. Returns false if another holds it. Where the file system
  /// has no locks, it warns and returns true.
  bool try_lock();
  /// Gives up the descriptor if descriptors are scarce. Each read then opens the file anew, and throws if that is no
  /// longer the same file. The file must be a regular one, and be used only by `read_at` and `size` after this call.
  void release_if_scarce();

 private:
  File(Path path, int descriptor);
  [[noreturn]] void fail(std::string_view action) const;

  Path path_;
  int descriptor_;      ///< -1 once it is released.
  uint64_t inode_ = 0;  ///< The file's inode when its descriptor was released.
  uint64_t size_ = 0;
};

class FileTooLarge : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Reads a whole file. Throws FileTooLarge past `most_bytes`, having read no more than that.
std::string read_file(const Path& path, uint64_t most_bytes = UINT64_MAX);

/// Whether so many descriptors are in use that one should be held only while it is needed. `newest` has just been
/// opened.
bool descriptors_are_scarce(int newest);

/// Gives each closed standard descriptor a file on which every use fails, so that no file of ours takes its number.
void occupy_standard_descriptors();

}  // namespace flowtrain
