#pragma once

// A run writes its scalar metrics in TensorBoard's format.

#include <utility>
#include <vector>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// A run's one file of TensorBoard events.
class EventFile {
 public:
  using Scalars = std::vector<std::pair<std::string, double>>;

  /// Goes on in the folder's file from the first `bytes` of it, or begins one. `bytes` follows the file's length from
  /// then on, and must outlive this.
  EventFile(const Path& folder, uint64_t& bytes);

  void add(int64_t step, const Scalars& scalars);
  const Path& path() const { return path_; }

 private:
  void write_event(int64_t step, const std::string& content);

  Path path_;
  std::optional<File> file_;
  uint64_t& bytes_;
};

}  // namespace flowtrain
