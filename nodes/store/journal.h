#pragma once

// A `[write]` resumes by making its unfinished dataset's lines again. The journal keeps what a model gave for those,
// so that the model need not run twice. It is only a cache.

#include <mutex>
#include <optional>
#include <unordered_map>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// A file of texts by their keys. Thread-safe.
class Journal {
 public:
  /// Opens or makes the file, and cuts off what follows its last whole entry.
  explicit Journal(const Path& path);

  std::optional<std::string> find(uint64_t key);
  /// Returns once the entry is on disk.
  void add(uint64_t key, std::string_view text);

 private:
  struct Header {
    uint64_t key = 0;
    uint64_t size = 0;
    uint64_t checksum = 0;  ///< Of the text, plus the key.
  };

  /// The text of the entry at `offset`, unless that is damaged or cut short.
  std::optional<std::string> read(uint64_t offset, Header& header) const;

  std::mutex mutex_;
  File writer_;
  File reader_;
  uint64_t length_ = 0;
  std::unordered_map<uint64_t, uint64_t> offsets_;
};

}  // namespace flowtrain
