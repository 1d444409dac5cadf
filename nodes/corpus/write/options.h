#pragma once

// This header holds the settings of a job whose sink is a corpus.

#include <optional>
#include <string>
#include <vector>

#include "nodes/common/io/file.h"
#include "nodes/corpus/write/line_format.h"

namespace flowtrain {

/// The `[write]` table.
struct WriteOptions {
  enum class Format : std::uint8_t { text, tsv, jsonl, parquet };

  /// A file, or a folder of shards, that records are written to.
  struct Target {
    Path path;
    Format format = Format::text;
    std::string suffix;       ///< The part of the name that gave the format, such as ".tsv".
    std::string compression;  ///< The suffix that names it, such as ".zst", or nothing.
    std::string prefix;       ///< What a shard's name has before its number.

    /// The style of its lines. Parquet is made of lines of JSON.
    LineFormat::Style style() const {
      return format == Format::text  ? LineFormat::Style::text
             : format == Format::tsv ? LineFormat::Style::tsv
                                     : LineFormat::Style::json;
    }
  };

  Target kept;
  std::optional<Target> dropped;
  uint64_t shard_size = 0;    ///< The most bytes of lines that a shard holds, before compression. 0 for one file.
  std::vector<size_t> order;  ///< The datasets, by their indices in the job, in the order in which they are written.
  /// For each dataset, the fields to write. With none, it is all that the format holds.
  std::vector<std::vector<LineFormat::Choice>> choices;
  std::vector<std::string> added;  ///< The riders that a model adds, which every format writes.

  /// `kept`, and then `dropped` if there is one.
  std::vector<Target> targets() const { return dropped ? std::vector{kept, *dropped} : std::vector{kept}; }
};

}  // namespace flowtrain
