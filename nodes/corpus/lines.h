#pragma once

#include <optional>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/chunk.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// The same number of whole lines from each side of a dataset.
struct Lines {
  /// One side's, all from one file, each ended by LF.
  struct Run {
    std::string text;
    size_t file = 0;
    uint64_t first_line = 0;  ///< In that file, from 0.
  };

  std::vector<Run> sides;
  size_t count = 0;
  uint64_t first_record = 0;
  uint64_t epoch = 0;
  bool ends_epoch = false;

  size_t bytes() const {
    size_t total = sizeof(*this);
    for (const Run& run : sides) total += run.text.size();
    return total;
  }
};

/// The serial half of the parse node: cuts each side's text at line ends, and keeps the sides in step.
/// Throws if one side ends before another. Sides with equally many files must match file by file.
class LineCutter {
 public:
  static constexpr size_t longest_line = size_t{64} << 20;

  /// `dataset` must outlive it.
  LineCutter(const Dataset& dataset, size_t block_bytes);

  std::optional<size_t> wanted() const { return wanted_; }
  void push(size_t side, const Chunk& chunk);
  void finish(size_t /*side*/) { wanted_.reset(); }
  std::optional<Lines> pull();

 private:
  struct Reader {
    /// Moves `searched` to the next line's end, if that has arrived.
    bool find_line();

    std::string text;
    size_t start = 0;     ///< Of the first line not yet cut.
    size_t end = 0;       ///< Of the lines being cut.
    size_t searched = 0;  ///< The next line's LF is not before this.
    size_t file = 0;
    uint64_t line = 0;  ///< How many of the file's lines are cut.
    bool file_ended = false;
  };

  bool all_have_a_line();
  Lines cut();
  bool epoch_ended(size_t side) const;
  void check_line_length(size_t side) const;
  [[noreturn]] void throw_mismatch(size_t shorter, size_t longer) const;
  const Path& path(size_t side) const { return dataset_.sides[side].files[readers_[side].file]; }

  const Dataset& dataset_;
  size_t block_bytes_;
  bool file_by_file_;
  std::vector<Reader> readers_;
  std::optional<size_t> wanted_ = 0;
  uint64_t record_ = 0;
  uint64_t epoch_ = 0;
};

}  // namespace flowtrain
