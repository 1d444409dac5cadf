#pragma once

#include <cstdint>
#include <string>

namespace flowtrain {

/// A piece of one of a side's files. Every file gives at least one, and its last says so.
struct Chunk {
  std::string data;
  size_t file = 0;  ///< An index into the side's files.
  uint64_t epoch = 0;
  bool ends_file = false;

  size_t bytes() const { return sizeof(*this) + data.size(); }
};

}  // namespace flowtrain
