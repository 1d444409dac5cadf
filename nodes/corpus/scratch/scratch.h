#pragma once

// Scratch is the files in which shuffle and dedup keep what does not fit in memory. It is only a cache.

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// What was read from scratch is not what was written there.
class ScratchDamaged : public std::runtime_error {
 public:
  explicit ScratchDamaged(const Path& folder);
};

class SharedFile;

/// A file that is written once, from its start, and then read anywhere, by any thread. Errors name its folder.
/// Where descriptors are scarce, one with a name is opened for each read once it is complete, and one with none is a
/// list of extents in a SharedFile.
class ScratchFile {
 public:
  ScratchFile(ScratchFile&& other) noexcept;
  ScratchFile& operator=(ScratchFile other) noexcept;
  ~ScratchFile();

  void append(std::string_view bytes);
  /// Marks the file as fully written. Until then, a file with a name is removed when this object goes, so that a full
  /// disk gets its room back.
  void complete();

  uint64_t size() const { return size_; }
  /// Fills `bytes` from `offset` on. Throws ScratchDamaged if the bytes are not there.
  void read(uint64_t offset, std::span<char> bytes) const;
  const Path& folder() const { return folder_; }

 private:
  friend class Scratch;
  ScratchFile(int descriptor, Path folder, Path path, bool unfinished);
  ScratchFile(std::shared_ptr<SharedFile> shared, Path folder);

  void release_if_scarce();
  /// Where a byte lies in the system's file, and how many of `wanted` lie together from there.
  std::pair<uint64_t, size_t> locate(uint64_t offset, size_t wanted) const;

  int descriptor_ = -1;  ///< -1 if the file has no descriptor of its own.
  Path folder_;
  Path path_;  ///< Empty if the file has no name.
  bool unfinished_ = false;
  std::shared_ptr<SharedFile> shared_;
  std::vector<uint64_t> extents_;
  uint64_t size_ = 0;
};

/// The folder for what does not fit in memory. Nothing is made on disk until it is needed. Thread-safe.
class Scratch {
 public:
  explicit Scratch(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }

  /// Makes a file that has no name, so that it goes with its object or with the process, however that ends.
  ScratchFile temporary() const;
  /// Makes a file that outlives the process, once it is complete. It takes the place of any other with this name.
  ScratchFile create(const std::string& name) const;
  /// Opens the file with this name, or gives none if it cannot. With `outlives_name`, the file can still be read once
  /// another has taken its place.
  std::optional<ScratchFile> open(const std::string& name, bool outlives_name = false) const;
  void remove(const std::string& name) const;
  /// Removes the files that have names, and then the folder if that leaves it empty.
  void clear() const;

  /// The free space on the disk that has the folder, or would have it.
  uint64_t free_bytes() const;
  /// Whether the folder lies on tmpfs, and so in memory.
  bool is_memory() const;
  /// Throws unless so many bytes are free. `purpose` is such as "shuffling data.news".
  void require_room(uint64_t bytes, const std::string& purpose) const;

 private:
  void make_folder() const;
  Path path_of(const std::string& name) const;

  struct Sharing {
    std::mutex mutex;
    std::weak_ptr<SharedFile> file;
  };

  Path folder_;
  std::shared_ptr<Sharing> sharing_ = std::make_shared<Sharing>();
};

}  // namespace flowtrain
