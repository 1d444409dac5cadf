#pragma once

// The files of one of a `[write]`'s targets are made here.

#include <functional>
#include <set>

#include "nodes/common/io/file_system.h"
#include "nodes/store/write_state.h"

namespace flowtrain {

/// Appends frames to a hidden file, which gets its name when it is whole. It never replaces a file.
class TargetWriter {
 public:
  /// `state` says how far an earlier start came, and is kept up to date. `save` must put it on disk, after a `sync` of
  /// every target. The references must outlive the writer.
  TargetWriter(WriteOptions::Target target, bool sharded, WriteState::Target& state, FileSystem& file_system,
               std::function<void()> save);

  /// Names the last whole file if a kill came before that. Throws if the files are not as `state` says.
  void recover() const;
  void add(const Frame& frame);
  void sync();

 private:
  Path path_of(size_t shard) const;
  /// The hidden file that a shard's frames are appended to.
  Path draft_of(size_t shard) const;
  /// The hidden file that a whole shard is renamed from.
  Path whole_of(size_t shard) const;
  File& open_draft();
  void end_shard();
  void name_last() const;

  WriteOptions::Target target_;
  bool sharded_;
  WriteState::Target& state_;
  FileSystem& file_system_;
  std::function<void()> save_;
  std::optional<File> draft_;
  std::set<std::string> schemas_;  ///< Those of the Parquet shards that this start has written.
};

/// Whether the file at `path` is still as a `[write]` left it.
bool is_unchanged(const Path& path, const WrittenFile& file);

/// Throws UsageError if the target's path holds anything but the `replaceable` files.
void refuse_foreign_files(const WriteOptions::Target& target, bool sharded, const std::set<Path>& replaceable);

}  // namespace flowtrain
