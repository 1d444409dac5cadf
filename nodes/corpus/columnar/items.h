#pragma once

// A TableSlice travels from a columnar dataset's read node to its decompress node, and TableRows from there to its
// parse node.

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/columnar/page_memory.h"
#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// A Parquet or Arrow file whose footer has been read.
struct TableFile {
  std::string name;
  std::shared_ptr<const StoredFile> stored;  ///< All workers read this at once.
  /// Null if `stored` is a temporary copy, since the file came compressed, in an archive or in a stream.
  const Input* input = nullptr;
  uint64_t size = 0;
  bool is_parquet = false;
  std::unique_ptr<const columnar::Table> table;
  columnar::Selection selection;
  std::shared_ptr<PageShelf> shelf;  ///< All files of a pass share this, so it goes when the pass is over.
};

/// Some row groups or record batches for a worker to read. One with no file ends a pass.
struct TableSlice {
  std::shared_ptr<const TableFile> file;
  columnar::Slice slice;
  double share = 0;  ///< About how much of the dataset the slice is.
  uint64_t epoch = 0;
  size_t weight = 0;   ///< What the slice counts for in a buffer: about its stored bytes.
  bool alone = false;  ///< The next slice goes to the same worker, since only one at a time fits in memory.

  bool ends_task() const { return !alone; }
  size_t bytes() const { return sizeof(*this) + weight; }
};

/// Consecutive rows of one file.
struct TableRows {
  columnar::Cells cells;
  /// How many of a row's first cells are its record's fields. If none is, the first is a JSON object that holds them.
  size_t texts = 0;
  bool has_riders = false;  ///< The last cell of a row is its riders.
  std::string file;
  bool begins_file = false;
  uint64_t first_row = 0;     ///< The first row's place in its file, from 0. The parse node sets it.
  uint64_t first_record = 0;  ///< The first row's place in the dataset, from 0. The parse node sets it.
  double share = 0;
  uint64_t epoch = 0;
  bool ends_epoch = false;
  Permits permits;

  size_t bytes() const {
    return sizeof(*this) + file.size() + cells.text.size() +
           (cells.ends.size() + cells.nulls.size()) * sizeof(uint32_t);
  }
};

}  // namespace flowtrain
