#pragma once

// A Source is a place where corpora lie. All finding and reading of a corpus goes through a Source, so that a new kind
// of place needs only a new Source.

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace flowtrain {

/// How to read a file that lies on another machine. A file on this one ignores these.
struct ReadOptions {
  static constexpr size_t least_memory = 256 << 10;

  std::stop_token stop;          ///< Once this is requested, a read that has to wait throws graph::Stopped.
  size_t memory = least_memory;  ///< The most that the file may hold of bytes that were fetched ahead of their use.
};

/// An open file that can be read at any offset, any number of times. Several threads may read it at once.
class StoredFile {
 public:
  virtual ~StoredFile() = default;

  virtual uint64_t size() const = 0;
  /// Fills `bytes` from `offset` on, as far as the file goes, and returns how many it filled.
  virtual size_t read_at(uint64_t offset, std::span<char> bytes) const = 0;

  /// Sets the options for all reads. It must come before the first.
  virtual void set_options(const ReadOptions& /*options*/) {}
  /// Says that the file will be read from its start to its end, so that its first bytes can be fetched now. Until the
  /// first read, those take at most a quarter of the options' memory.
  virtual void expect_whole_read() {}
};

/// An open file that can be read only once, such as a FIFO.
class StreamedFile {
 public:
  virtual ~StreamedFile() = default;

  /// Reads what has arrived, which is 0 bytes only at the end. Gives none if nothing arrives within `time`.
  virtual std::optional<size_t> read_within(std::chrono::milliseconds time, std::span<char> bytes) = 0;
};

/// A tree of files and folders. A failure throws with the path: std::system_error where the path leads nowhere or this
/// machine refuses it, and another std::runtime_error where a server fails or refuses. Thread-safe.
class Source {
 public:
  struct Status {
    enum class Kind : std::uint8_t { file, folder, stream };

    Kind kind = Kind::file;
    uint64_t size = 0;
    uint64_t version = 0;  ///< A number that changes whenever the file is written to.
  };

  virtual ~Source() = default;

  /// Returns the path's status, following links.
  virtual Status stat(const std::string& path) const = 0;
  /// The names in a folder, in any order.
  virtual std::vector<std::string> list(const std::string& folder) const = 0;
  /// The paths that a shell's pattern with braces matches, in any order. A wildcard matches a leading dot only with
  /// `match_dots`.
  virtual std::vector<std::string> glob(const std::string& pattern, bool match_dots) const = 0;
  virtual std::unique_ptr<StoredFile> open(const std::string& path) const = 0;
  /// Opens a stream, without waiting for its writer.
  virtual std::unique_ptr<StreamedFile> open_stream(const std::string& path) const = 0;

  /// Returns the path's status, or none where `stat` would throw std::system_error.
  std::optional<Status> find(const std::string& path) const;
  bool is_folder(const std::string& path) const;
};

/// This machine's file system.
const Source& local_files();

}  // namespace flowtrain
