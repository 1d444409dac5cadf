#pragma once

// A job file and the command line's changes to it are read here into a tree of values, so that no other code need know
// TOML.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// A value of a job, and where it was written.
struct Setting {
  enum class Type : std::uint8_t { boolean, integer, real, text, list, table };

  Type type = Type::table;
  std::string key;  ///< The value's key within its table.
  bool boolean = false;
  int64_t integer = 0;
  double real = 0;             ///< Also set for an integer.
  std::string text;            ///< Also set for any single value from the command line, as it was typed.
  std::vector<Setting> items;  ///< The items of a list or a table.
  std::string place;           ///< Such as "job.toml:12" or "--set seed=2".
  Path folder;                 ///< What a path in it is relative to.

  const Setting* find(std::string_view name) const;
};

/// A job file, and the command line's changes to it.
struct JobSource {
  Path file = "job.toml";
  std::vector<std::string> sets;    ///< KEY=VALUE
  std::vector<std::string> unsets;  ///< Keys to remove, before `sets` are applied.
  std::optional<Setting> content;   ///< What the file stands for, if it is not TOML.
};

/// The job's top table. Throws UsageError.
Setting read_settings(const JobSource& source);

/// The top table that has these values in TOML, by their dotted keys, all as if written at `place`.
Setting make_settings(const std::map<std::string, std::string>& values, const std::string& place);

}  // namespace flowtrain
