#pragma once

// A delivery tracks how far an outside trainer has read its input.

#include "nodes/common/process/child.h"

namespace flowtrain {

/// Writes lines to a child, and knows how many of them it has taken out of the pipe. What only lies in the pipe has not
/// been delivered, so a resume sends it again.
class Delivery {
 public:
  /// `child` must outlive it.
  explicit Delivery(Child& child) : child_(child) {}

  /// Queues lines for `write`. Each line must end with LF.
  void add(std::string_view lines);
  /// Writes what the pipe has room for within `seconds`. Returns whether all that was added is written.
  bool write(double seconds);
  /// Withdraws every line that the child has not begun to read. The rest of one that it has begun is left to `write`,
  /// so that its input does not end inside a record.
  void cut_short();

  bool written() const { return written_ == text_.size(); }
  uint64_t lines_read();

 private:
  Child& child_;
  std::string text_;
  size_t counted_ = 0;  ///< In `text_`, the end of the last line that is known to be read.
  size_t written_ = 0;
  uint64_t lines_read_ = 0;
};

}  // namespace flowtrain
