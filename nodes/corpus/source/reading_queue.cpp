#include "nodes/corpus/source/reading_queue.h"

#include <utility>

namespace flowtrain {

size_t ReadingQueue::join(std::shared_ptr<PassGate> passes) {
  passes->hold_back(true);
  members_.push_back({std::move(passes)});
  return members_.size() - 1;
}

void ReadingQueue::open(size_t width) {
  const std::lock_guard lock(mutex_);
  width_ = width;
  fill();
}

void ReadingQueue::leave(size_t place) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[place];
  admit(member);
  if (std::exchange(member.state, State::done) == State::reading) --reading_;
  fill();
}

void ReadingQueue::hurry(size_t place) {
  const std::lock_guard lock(mutex_);
  admit(members_[place]);
}

void ReadingQueue::admit(Member& member) {
  if (member.state != State::waiting) return;
  member.state = State::reading;
  ++reading_;
  member.passes->hold_back(false);
}

void ReadingQueue::fill() {
  while (reading_ < width_ && next_ < members_.size()) admit(members_[next_++]);
}

}  // namespace flowtrain
