#pragma once

// A run appends its metrics to a file, as one line of JSON each.

#include <optional>

#include "nodes/common/io/file_system.h"
#include "nodes/common/io/side_output.h"

namespace flowtrain {

/// A run's metrics.jsonl. A failure to write it is a warning, and leaves only whole lines.
class MetricsFile {
 public:
  /// Cuts the file back to `bytes`, which follows its length from then on, and must outlive this.
  MetricsFile(Path path, uint64_t& bytes);

  void add(const std::string& json);
  /// Syncs the file to disk. Any thread may call it.
  void sync(FileSystem& file_system) const;

 private:
  Path path_;
  uint64_t& bytes_;
  std::optional<File> file_;
  SideOutput output_{"some metrics"};
};

}  // namespace flowtrain
