#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nodes/common/file.h"

namespace flowtrain {

/// Files that are read one after another. A dataset has one side, or several whose lines go together.
struct Side {
  std::string name;  ///< "source" or "target"; empty for the only side.
  std::vector<Path> files;

  /// As messages show them.
  std::vector<std::string> file_names() const { return {files.begin(), files.end()}; }
  /// Such as "a.txt:12", for the record with this number.
  std::string place_of(uint64_t record) const;
  /// The name of the first file that can be read only once: a FIFO, or `standard_input`. Empty if there is none.
  std::string stream() const;
  /// One line that tells these files from others, by names, sizes and a hash of their ends. Checkpoints store it.
  std::string describe() const;
  /// Changes whenever one of the files is written to. It reads none of them.
  uint64_t stamp() const;
  /// What the files take on disk.
  uint64_t stored_bytes() const;

  static constexpr std::string_view standard_input = "standard input";
};

/// As Side::describe, of one regular file.
std::string describe_file(const Path& path);

}  // namespace flowtrain
