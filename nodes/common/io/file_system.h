#pragma once

// Saves reach the disk through this interface, which can also replace a file atomically.

#include <functional>
#include <span>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// Takes the next bytes of a file.
using Emit = std::function<void(std::string_view)>;
/// Makes a file's content a piece at a time, so that it need never be whole in memory.
using Content = std::function<void(const Emit&)>;

/// Every change that a save makes on disk. Tests override these to fail one. Failures throw, with the path.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual void make_folder(const Path& path);
  /// Creates or empties the file, then writes the content.
  virtual void write(const Path& path, const Content& content);
  /// Returns once a file's content, or a folder's entries, are on disk.
  virtual void sync(const Path& path);
  virtual void rename(const Path& from, const Path& to);
  virtual void make_link(const Path& path, const Path& target);
  /// Removes a file, or a folder with all that it holds. The path need not exist.
  virtual void remove(const Path& path);

  /// Writes aside, syncs and renames, so that the file is at all times the old one or the new one.
  void replace(const Path& path, std::string_view bytes);
  /// Makes `path` a symbolic link to `target`, in place of whatever is there. Where the link cannot be made, it throws
  /// with nothing left at `path`, rather than with what is outdated.
  void replace_link(const Path& path, const Path& target);
};

/// The hidden name under which `path` is made, or taken apart.
Path aside(const Path& path);

}  // namespace flowtrain
