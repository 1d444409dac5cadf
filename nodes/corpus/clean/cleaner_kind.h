#pragma once

// A cleaner is a parallel node that drops or rewrites a dataset's records. Each kind is one file in this folder, and
// one line in cleaner.cpp.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "nodes/corpus/clean/cleaner.h"

namespace flowtrain {

/// The table that a job gives a cleaner. Each reader checks its key, and notes the value for the written job and the
/// fingerprint. Whatever is wrong is a UsageError with its place.
class CleanerTable {
 public:
  virtual ~CleanerTable() = default;

  virtual bool flag(const std::string& key, bool fallback) = 0;
  virtual int64_t integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) = 0;
  virtual double real(const std::string& key, double fallback, double least, double most) = 0;
  virtual std::string text(const std::string& key, const std::string& fallback) = 0;
};

/// All that is true of a kind of cleaner. Its `[node.KIND]` table, its row in the profile and its wiring follow.
struct CleanerKind {
  std::string name;
  std::vector<std::string> keys;  ///< The keys that its table may have beside `kind`.
  bool needs_pairs = false;       ///< A dataset whose records have one field is refused.
  Cleaner::Function (*make)(CleanerTable& table);
};

std::span<const CleanerKind> cleaner_kinds();

}  // namespace flowtrain
