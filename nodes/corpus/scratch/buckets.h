#pragma once

// Buckets keep many growing lists of entries in one scratch file, with memory that does not grow.
//
// A bucket is a chain of pieces. Each piece has a checksum, says where the bucket's piece before it is, and holds whole
// entries. The file ends with where each bucket's last piece is, and a label; one that lacks this is unfinished.

#include <functional>
#include <vector>

#include "nodes/common/pages.h"
#include "nodes/corpus/scratch/scratch.h"

namespace flowtrain {

/// A finished file of buckets. Reading throws ScratchDamaged. Thread-safe.
class Buckets {
 public:
  /// The entries of one piece, end to end.
  using Visit = std::function<void(std::string_view)>;

  struct Place {
    uint64_t offset = 0;
    uint64_t size = 0;  ///< 0 for no piece.
  };

  struct Bucket {
    Place last;
    uint64_t bytes = 0;  ///< The size of all the bucket's entries.
  };

  /// Reads a file's table of buckets. Returns none unless the file is finished, and its end undamaged.
  static std::optional<Buckets> open(ScratchFile file);

  size_t size() const { return buckets_.size(); }
  uint64_t bytes(size_t bucket) const { return buckets_[bucket].bytes; }
  uint64_t file_bytes() const { return file_.size(); }
  const std::string& label() const { return label_; }

  /// Visits every piece of the bucket, from the last to the first.
  void read(size_t bucket, const Visit& visit) const;
  /// Visits every piece of the bucket, from the first to the last. That takes twice as many reads as `read`.
  void read_in_order(size_t bucket, const Visit& visit) const;
  /// Puts all the bucket's entries at `memory`, which needs `load_margin` more bytes than they take.
  void load(size_t bucket, char* memory) const;
  static constexpr size_t load_margin = 24;

 private:
  friend class BucketWriter;
  Buckets(ScratchFile file, std::vector<Bucket> buckets, std::string label)
      : file_(std::move(file)), buckets_(std::move(buckets)), label_(std::move(label)) {}

  /// Reads a piece into `memory` and checks it. Gives the place of the bucket's piece before it.
  Place read_piece(Place place, char* memory) const;

  ScratchFile file_;
  std::vector<Bucket> buckets_;
  std::string label_;
};

class BucketWriter {
 public:
  /// How many buckets, as a power of two, `memory` can fill with pieces that are worth a write.
  static int bits_for(size_t memory);

  BucketWriter(ScratchFile file, size_t buckets, size_t memory);

  /// Returns room for one entry, which must be filled before the next call.
  char* add(size_t bucket, size_t bytes) {
    Draft& draft = drafts_[bucket];
    if (draft.size + bytes > piece_bytes_ || !large_.empty()) return add_after_writing(bucket, bytes);
    return draft.start + std::exchange(draft.size, draft.size + bytes);
  }

  /// Writes and frees an entry that is larger than a piece, if the last one was. The next `add` would do so too.
  void write_large();
  Buckets finish(std::string label = {}) &&;

 private:
  struct Draft {
    char* start = nullptr;
    size_t size = 0;
  };

  char* add_after_writing(size_t bucket, size_t bytes);
  /// Writes `draft` as the bucket's next piece. It needs room after it for the piece's tail.
  void write(size_t bucket, Draft draft);

  ScratchFile file_;
  size_t piece_bytes_;
  Pages memory_;
  std::vector<Draft> drafts_;
  std::vector<Buckets::Bucket> buckets_;
  std::string large_;  ///< An entry that is larger than a piece, and becomes one of its own.
  size_t large_bucket_ = 0;
};

}  // namespace flowtrain
