#pragma once

// Each kind of cleaner is one file in a folder beside this header, and one line in cleaner_kind.cpp.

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

  virtual bool has(const std::string& key) const = 0;
  virtual bool flag(const std::string& key, bool fallback) = 0;
  virtual int64_t integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) = 0;
  virtual double real(const std::string& key, double fallback, double least, double most) = 0;
  /// Reads one number, or one for the source and one for the target, and returns two.
  virtual std::vector<double> reals(const std::string& key, double fallback, double least, double most) = 0;
  /// Reads a text, which may be empty.
  virtual std::string text(const std::string& key, const std::string& fallback) = 0;
  /// Reads one text or a list of them. The key must be there.
  virtual std::vector<std::string> texts(const std::string& key) = 0;
  /// Reads one of `choices`, of which the first is the default, and returns its index.
  virtual size_t choice(const std::string& key, const std::vector<std::string>& choices) = 0;
  /// Reads a time, in seconds, that may change at a resume.
  virtual double patience(const std::string& key, const std::string& fallback) = 0;
  /// Reads the path of a model, whose content must not change at a resume, and for which memory is reserved. It
  /// returns nothing where the job's inputs are not at hand.
  virtual std::string model(const std::string& key) = 0;
  /// Reads a program's name and its arguments. A relative path to the program starts at the job file.
  virtual std::vector<std::string> command(const std::string& key) = 0;
  /// Reads the name of a key or the number of a column, has it ride along with each record, and returns its name.
  virtual std::string rider(const std::string& key) = 0;
  [[noreturn]] virtual void fail(const std::string& key, const std::string& cause) const = 0;

  /// The table's place in the job, such as "data.news.clean.2".
  virtual std::string name() const = 0;
  /// The reason under which this cleaner's drops are counted, which has its kind's name.
  virtual Drop reason() const = 0;
  /// How many fields the dataset's records have, or 0 if the job does not say.
  virtual size_t field_count() const = 0;
  virtual bool keeps_empty() const = 0;
};

/// All that is true of a kind of cleaner. Its `[node.KIND]` table, its row in the profile and its wiring follow.
struct CleanerKind {
  std::string name;
  std::vector<std::string> keys;  ///< The keys that its table may have beside `kind`.
  std::string way_out;            ///< What to tell a user who loses most of a dataset to it.
  bool needs_pairs = false;       ///< A dataset whose records have one field is refused.
  bool splits = false;            ///< See `Cleaner::splits`.
  /// A kind has one of these two.
  Cleaner::Function (*make)(CleanerTable& table) = nullptr;
  Cleaner::Stream (*make_stream)(CleanerTable& table) = nullptr;
};

std::span<const CleanerKind> cleaner_kinds();

}  // namespace flowtrain
