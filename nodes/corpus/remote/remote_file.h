#pragma once

// Files on servers with ranges and without them share this base, which serves a read from the first bytes if it can.

#include <algorithm>

#include "nodes/corpus/remote/download.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain::remote {

/// The server and the object must outlive it.
class RemoteFile : public StoredFile {
 public:
  /// `memory` holds until `set_options` gives another.
  RemoteFile(Server& server, const Object& object, size_t memory)
      : server_(server), object_(object), options_{.memory = memory} {}

  uint64_t size() const final { return object_.size; }

  void set_options(const ReadOptions& options) final {
    options_ = {options.stop, std::max(options.memory, ReadOptions::least_memory)};
  }

  size_t read_at(uint64_t offset, std::span<char> bytes) const final {
    if (offset >= size()) return 0;
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), size() - offset));
    if (!whole_ && offset + bytes.size() <= object_.head.size())
      return object_.head.copy(bytes.data(), bytes.size(), offset);
    return fetch(offset, bytes);
  }

 protected:
  /// Reads bytes that all lie within the file, and returns how many it got.
  virtual size_t fetch(uint64_t offset, std::span<char> bytes) const = 0;

  Server& server_;
  const Object& object_;
  ReadOptions options_;
  bool whole_ = false;  ///< The file will be read from its start to its end.
};

}  // namespace flowtrain::remote
