#pragma once

// A job's keys are read, checked and given their scopes here. The values that result can be written back as a job file.

#include <map>
#include <set>

#include "nodes/common/interval.h"
#include "nodes/common/text/utf8.h"
#include "nodes/job/settings/setting.h"

namespace flowtrain {

using Names = std::vector<std::string>;

/// What a change to a key affects. Each scope is within the one before it.
enum class Scope : std::uint8_t {
  data,   ///< The records, or their order. Scratch is not reused after a change. A key that declares nothing has this.
  model,  ///< The batches, or the model. A resume is refused after a change.
  ranks,  ///< How training goes on. It may change between starts, but all ranks must agree on it.
  nothing,  ///< Only this process: where things lie, and what it may use.
};

/// A key as the job runs with it.
struct ResolvedKey {
  std::string table;  ///< Dotted; empty at the top.
  std::string key;
  std::string value;   ///< In TOML.
  std::string header;  ///< The line that opens its table in a job file.
  Scope scope = Scope::data;

  std::string dotted() const { return table.empty() ? key : table + "." + key; }
};

/// What may be written in some place.
struct Choices {
  Names known;
};

/// The numbers that a key takes.
struct Bounds {
  double least = 0;
  double most = 1e30;
  bool open_below = false;
  bool open_above = false;
};

/// Reads one table of a job by type, and notes each value that it gives, default or not.
/// Whatever is wrong is a UsageError with its place.
class Section {
 public:
  /// Refuses unknown keys at once, so that a misspelt key is not reported as a missing one.
  Section(const Setting& table, std::string name, const Choices& keys, std::vector<ResolvedKey>& resolved);

  /// The table under `key`, which is empty if the job has none.
  Section table(const std::string& key, const Choices& keys);
  /// The tables under `key`, whose names the user chooses.
  std::vector<Section> tables(const std::string& key, const Choices& keys);
  /// The tables in the list under `key`, as `[[key]]` writes them. Each goes by its `name`, or else by its number
  /// from 1.
  std::vector<Section> list(const std::string& key, const Choices& keys);
  /// Gives some keys a scope, before they are read. A table under one of them passes that on to all of its own keys.
  void declare(Scope scope, const Names& keys);

  /// Gives a key another value, before it is read. It is for a shorthand, which is then read as what it stands for.
  void replace(const std::string& key, Setting value);

  const std::string& name() const { return name_; }
  const std::string& last_name() const { return table_.key; }

  bool has(const std::string& key) const { return table_.find(key) != nullptr; }
  bool flag(const std::string& key, bool fallback);
  int64_t integer(const std::string& key, int64_t fallback, int64_t least = 1, int64_t most = 1 << 30);
  double real(const std::string& key, double fallback, const Bounds& bounds = {});
  std::string text(const std::string& key, const std::string& fallback);
  /// Reads one of `choices.known`, and returns its index.
  size_t choice(const std::string& key, const std::string& fallback, const Choices& choices);
  uint64_t size(const std::string& key, uint64_t fallback);
  Interval interval(const std::string& key, const std::string& fallback, bool may_be_zero = false);
  /// Reads an interval of time, which must be a second or more.
  double seconds(const std::string& key, const std::string& fallback);
  /// Reads one interval, or a list of them.
  std::vector<Interval> intervals(const std::string& key, const std::string& fallback);
  /// Reads a path, and makes it absolute. `fallback` is returned as it is.
  Path path(const std::string& key, const Path& fallback);
  /// Reads a folder's path, and makes it absolute. The folder need not exist yet, but a file in its place is refused.
  Path folder(const std::string& key, const Path& fallback);

  /// Returns the value of a key that no typed reader suits, or null if it is absent. The caller then notes what it made
  /// of the value.
  const Setting* take(const std::string& key);
  /// The items of a list that is not empty, or the value alone.
  std::vector<const Setting*> one_or_more(const std::string& key);
  void note(const std::string& key, std::string value);
  void note_list(const std::string& key, const Names& values);
  std::string text_of(const std::string& key, const Setting& value) const;
  int64_t integer_of(const std::string& key, const Setting& value, int64_t least, int64_t most) const;
  double real_of(const std::string& key, const Setting& value, const Bounds& bounds) const;
  size_t choice_of(const std::string& key, const std::string& value, const Choices& choices) const;

  /// Refuses each key that nothing has read, as not applying `where`, such as "to a language model".
  void refuse_unread(const std::string& where) const;
  /// Throws UsageError at the key's place, or at the table's if the key is absent or empty.
  [[noreturn]] void fail(const std::string& key, const std::string& cause) const;

 private:
  Section child(const Setting* table, const std::string& key, const Choices& keys) const;
  Interval interval_of(const std::string& key, const Setting& value, bool may_be_zero) const;
  [[noreturn]] void wrong_type(const std::string& key, const Setting& value, const std::string& wanted) const;
  std::string dotted(const std::string& key) const;
  Scope scope_of(const std::string& key) const;

  Setting table_;
  std::string name_;
  std::string path_;  ///< `name_`, less the names of the lists' items.
  std::string header_;
  std::vector<ResolvedKey>* resolved_;
  std::set<std::string> read_;
  std::map<std::string, Scope> declared_;
  Scope inherited_ = Scope::data;
};

/// Returns the text of a job file that sets exactly these keys.
std::string to_toml(const std::vector<ResolvedKey>& keys);

}  // namespace flowtrain
