#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nodes/corpus/side.h"

namespace flowtrain {

/// A `[data]`, `[valid]` or `[test]` table of the job.
struct Dataset {
  enum class Format : std::uint8_t { text, tsv, jsonl };
  enum class Shuffle : std::uint8_t { global, none };

  std::string role = "data";  ///< Or "valid", or "test".
  std::string name;
  std::vector<Side> sides;
  Format format = Format::text;
  std::vector<size_t> columns;    ///< The TSV columns that make a record, from 0. Empty for all of them.
  size_t column_count = 0;        ///< With all columns, how many a line must have; 0 for any number.
  std::vector<std::string> keys;  ///< The dotted JSON keys that make a record.
  bool keep_empty = false;
  bool fail_on_bad_record = false;
  bool dedup = false;
  Shuffle shuffle = Shuffle::none;

  /// Its table in the job file.
  std::string key() const { return role + "." + name; }
  bool held_out() const { return role != "data"; }
  /// What its nodes' names end with.
  std::string label() const { return held_out() ? key() : name; }
};

/// The passes over a dataset to make, counted from 0.
struct Epochs {
  uint64_t first = 0;
  uint64_t end = 1;  ///< One past the last.
};

}  // namespace flowtrain
