#pragma once

// Datasets take turns to be read, since a job may have thousands.

#include <memory>
#include <mutex>
#include <vector>

#include "nodes/corpus/source/pass_gate.h"

namespace flowtrain {

/// Lets a few datasets be read at a time, in the order in which they joined, so that decoders, open files and buffers
/// follow the work in flight. Thread-safe, once all have joined.
class ReadingQueue {
 public:
  /// Adds a dataset, holds its passes back, and gives its place in the queue.
  size_t join(std::shared_ptr<PassGate> passes);
  /// Lets the first `width` datasets begin. Others follow as those leave.
  void open(size_t width);
  /// Says that the dataset has been read, or need not be. Any later pass of its own begins at once. Repeated calls do
  /// nothing.
  void leave(size_t place);
  /// Lets the dataset at `place` begin before its turn.
  void hurry(size_t place);

 private:
  enum class State : std::uint8_t { waiting, reading, done };

  struct Member {
    std::shared_ptr<PassGate> passes;
    State state = State::waiting;
  };

  void admit(Member& member);
  void fill();

  std::mutex mutex_;
  std::vector<Member> members_;
  size_t width_ = 0;
  size_t reading_ = 0;
  size_t next_ = 0;
};

}  // namespace flowtrain
