#pragma once

// A spool lets an archive's members be read in another order than the stored one.

#include <functional>

#include "nodes/corpus/source/local_files.h"
#include "nodes/corpus/unpack/bytes.h"

struct ZSTD_CCtx_s;

namespace flowtrain {

/// Keeps members that an archive gives before their turn, compressed, in a file that goes when this does.
class Spool {
 public:
  struct Extent {
    uint64_t start = 0;
    uint64_t end = 0;
  };

  explicit Spool(const Path& folder);

  Extent add(ByteSource& member);
  /// Calls `read` with the content of the member for which `add` gave this extent.
  void replay(Extent extent, ReadContext& context, const std::function<void(ByteSource&)>& read) const;

 private:
  LocalFile file_;
  uint64_t size_ = 0;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  std::string plain_;
  std::string packed_;
};

}  // namespace flowtrain
