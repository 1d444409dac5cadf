#pragma once

// This header holds the settings that say how a dataset is read, cleaned and shuffled.

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nodes/corpus/choices.h"
#include "nodes/corpus/clean/cleaner.h"
#include "nodes/corpus/prefixes.h"
#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// A `[data]`, `[valid]` or `[test]` table of the job.
struct Dataset {
  /// How a record's fields are picked. The rows of a table or an array are picked from by key, as `jsonl` is.
  enum class Format : std::uint8_t { text, tsv, jsonl, parlai };
  /// How the files hold their rows.
  enum class Container : std::uint8_t { lines, table, json_array, tmx, sgml, parquet, arrow };
  enum class Shuffle : std::uint8_t { global, none, window };

  /// How a `table` is saved. A TSV with no header and no quoting is read as lines, which is faster.
  struct Table {
    bool header = false;
    std::optional<char> delimiter;  ///< None for the one that each file's first rows show.
    std::optional<bool> quoted;     ///< None if the job does not say. Quotes are then text, and may get a warning.
  };

  /// Bounds on the words of each side.
  struct Filter {
    size_t min_words = 0;
    size_t max_words = SIZE_MAX;
    double max_ratio = INFINITY;  ///< Bounds the ratio of the longer side's words to the shorter's.
  };

  /// The MinHash of `near_dedup`: records are near-duplicates if they agree in all the rows of some band.
  struct MinHash {
    int words = 5;  ///< The length of a shingle.
    int bands = 14;
    int rows = 8;
  };

  std::string role = "data";  ///< One of "data", "valid" and "test".
  std::string name;
  std::vector<Side> sides;
  Format format = Format::text;
  Container container = Container::lines;
  Table table;
  std::vector<size_t> columns;   ///< The TSV columns that make a record, from 0. Empty for all of them.
  size_t column_count = 0;       ///< With all columns, how many a line must have; 0 for any number.
  bool may_have_prompt = false;  ///< A line may have two columns, the first a prompt, in place of one.
  /// The dotted JSON keys, the columns or the languages that make a record. Empty where each table or TMX file shows
  /// them, as `column_count` and `may_have_prompt` allow. See `numbered_key` for a column's number.
  std::vector<std::string> keys;
  /// Other keys or columns that ride along with each record. See riders.h. A column without a name goes by its number.
  std::vector<std::string> riders;
  bool all_ride = false;  ///< Every key or column that is not one of the record's fields rides along.
  /// Whether the riders go on past the cleaners, for a `[write]` or for multiple choice.
  bool keeps_riders = false;
  bool keeps_rejects = false;  ///< Its blocks keep the records that are dropped.
  /// If false, a name shows only lines: a `.json` file is no array, and a side's `.sgm` file is plain text.
  bool names_containers = true;
  bool skips_windows_files = true;  ///< If false, the likes of `desktop.ini` in an archive are read.
  /// The sides with the files that Windows left among them, which an earlier revision read. Empty if there are none.
  std::vector<Side> sides_with_windows_files;
  /// Why the files cannot be read, unless the job resumes a run that read them all as text. Usually empty.
  std::string objection;
  bool keep_empty = false;
  bool fail_on_bad_record = false;
  bool fail_on_bad_file = true;     ///< If false, a file that is certainly no corpus only gets a warning.
  bool mends_json = true;           ///< If false, a flaw anywhere in a line of JSON drops it.
  bool reads_chats = true;          ///< If false, a list of turns is no field.
  bool keeps_whole_chats = false;   ///< A chat keeps the turns after its last reply, which train nothing.
  bool episodes_are_chats = false;  ///< Each of ParlAI's episodes is one chat, and not a pair for each line.
  /// Whether the model's template takes a chat. Empty if it takes any. Thread-safe.
  std::function<bool(std::string_view)> accepts_chat;
  uint64_t marks = 0;  ///< The `RecordMarks` of its records.
  Prefixes prefixes;
  ChoiceKeys choice_keys;
  /// How many further references a held-out set's records have, as fields after those of `field_count`. They may be
  /// empty.
  size_t references = 0;
  std::vector<Cleaner> cleaners;  ///< These see the records in turn, before the filter does.
  std::optional<Filter> filter;
  uint64_t hold_out = 0;
  bool exclude_held_out = false;
  /// With `exclude_held_out`, a record is also dropped for this many words in a row of a held-out one. 0 for never.
  int overlap_words = 0;
  bool dedup = false;
  std::optional<MinHash> near_dedup;
  Shuffle shuffle = Shuffle::none;
  uint64_t window = 0;
  /// Whether this is the validation set that `hold_out` makes of the training data of this name, whose sides it shows.
  bool split_off = false;
  bool is_part = false;  ///< It has only this rank's share of the files, which may be none, and may keep no record.

  /// The name of the dataset's table in the job file.
  std::string key() const { return role + "." + name; }
  bool held_out() const { return role != "data"; }
  bool is_columnar() const { return container == Container::parquet || container == Container::arrow; }
  bool has_choices() const { return !choice_keys.choices.empty(); }
  bool has_riders() const { return all_ride || !riders.empty(); }
  /// How many fields each record has: text alone, or source, target and perhaps alignment. 0 if the job does not say.
  size_t field_count() const {
    if (format == Format::text) return sides.size() - references;
    if (format == Format::jsonl && !keys.empty()) return keys.size() - references;
    if (format == Format::parlai) return episodes_are_chats ? 1 : 2;
    if (may_have_prompt) return 0;
    return columns.empty() ? column_count : columns.size() - references;
  }
  /// The name of the first file, of any side, that can be read only once. Empty if there is none.
  std::string stream() const {
    for (const Side& side : sides) {
      if (std::string found = side.stream(); !found.empty()) return found;
    }
    return {};
  }
  /// What the names of the dataset's nodes end with.
  std::string label() const { return held_out() ? key() : name; }
};

/// The passes over a dataset to make, counted from 0.
struct Epochs {
  uint64_t first = 0;
  uint64_t end = 1;  ///< One past the last.
};

}  // namespace flowtrain
