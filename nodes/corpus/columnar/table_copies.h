#pragma once

// A table is read at many offsets. So one that is compressed as a whole, lies in an archive or comes in a stream is
// first copied to a temporary file.

#include <functional>
#include <stop_token>

#include "nodes/common/memory_budget.h"
#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// What `copy_tables` works with.
struct TableCopying {
  FileCache& cache;
  MemoryBudget& budget;  ///< The decoders' windows are leased from it.
  const Path& scratch;
  std::stop_token unwanted;
  /// Sees each file's name and first bytes before it is copied, and throws if it is no table.
  std::function<void(const std::string&, std::string_view)> check;
  /// Receives each copy, with its name and about its share of the input. The copy goes with its last owner.
  std::function<void(const std::string&, std::shared_ptr<const StoredFile>, double)> take;
};

/// Copies each file inside the input, in natural order, but for those that only describe tables. Throws graph::Stopped
/// once they are unwanted.
void copy_tables(const Input& input, const TableCopying& copying);

}  // namespace flowtrain
