#pragma once

// This header describes the files that give one side of a dataset, and how a run tells them from others.

#include <cstdint>
#include <string>
#include <vector>

#include "nodes/common/io/file.h"
#include "nodes/corpus/source/file_cache.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain {

/// A file or a stream that a job names, and what is known of it before it is read.
struct Input {
  Input(const Path& file) : path(file) {}
  Input(Input archive_file, std::string pattern) : Input(std::move(archive_file)) { members = std::move(pattern); }
  static Input standard_input();

  /// The file's name as messages show it, without `members`. `name` adds those.
  std::string file_name() const;
  std::string name() const { return members.empty() ? file_name() : file_name() + '/' + members; }
  /// Opens the file, which must be no stream. A node passes the token that says when its output is no longer wanted.
  std::unique_ptr<StoredFile> open(const ReadOptions& options = {}) const;

  const Source* source = &local_files();
  /// Owns `source` if the file lies at an address, and is null otherwise. Only the source knows the credentials.
  std::shared_ptr<const Source> remote;
  std::string path;           ///< The file's path within `source`.
  std::string members;        ///< The pattern for an archive's inside. Empty for all of it, and for other files.
  uint64_t size = 0;          ///< The file's size when it was found.
  uint64_t window_bytes = 0;  ///< The memory that decoding the file takes.
  size_t shards = 1;          ///< How many texts the file holds, or 0 if only reading it will tell.
  bool stream = false;        ///< The file can be read only once.
  bool archive = false;       ///< The file is known to be an archive. If false, it may still turn out to be one.
};

/// Files that are read one after another. A dataset has one side, or several whose lines go together.
struct Side {
  std::string name;  ///< "source" or "target"; empty for the only side.
  std::vector<Input> files;
  std::vector<std::string> hidden;  ///< The files on disk that were passed over.
  /// The format, if the files' names chose it. The members of archives must then share it.
  std::string named_format;
  std::shared_ptr<FileCache> cache = std::make_shared<FileCache>();

  /// The files' names, as messages show them.
  std::vector<std::string> file_names() const;
  /// Says where the record with this number lies, such as "a.txt:12".
  std::string place_of(uint64_t record) const;
  /// The name of the first file that can be read only once: a FIFO, or `standard_input`. Empty if there is none.
  std::string stream() const;
  /// Whether any of the files lies at an address.
  bool is_remote() const;
  /// One line that tells these files from others, by names, sizes and a hash of their ends. Checkpoints store it.
  /// A stream goes by its name, and is not read.
  std::string describe() const;
  /// Returns a number that changes whenever one of the files is written to. It reads none of them.
  uint64_t stamp() const;
  /// What the files take on disk.
  uint64_t stored_bytes() const;
  /// How many texts the files hold, or 0 if only reading them will tell.
  size_t shards() const;

  static constexpr std::string_view standard_input = "standard input";
};

/// Returns the line that Side::describe gives for a side of this one regular file.
std::string describe_file(const Path& path);

}  // namespace flowtrain
