#include "graph/buffer.h"

#include <algorithm>
#include <utility>

namespace flowtrain::graph {

Buffer::Put Buffer::try_put(Message& message) {
  Lock lock(mutex_);
  const Put result = put_or_refuse(lock, message);
  if (result == Put::full) producer_refused_ = true;
  return result;
}

Buffer::Put Buffer::put(Message& message) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return stopped_ || fits(message.bytes); });
  if (stopped_) throw Stopped();
  return put_or_refuse(lock, message);
}

Buffer::Put Buffer::put_or_refuse(Lock& lock, Message& message) {
  if (abandoned_) return Put::abandoned;
  if (!fits(message.bytes)) return Put::full;
  hold(bytes_ + message.bytes);
  traffic_.bytes += message.bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes_);
  messages_.push_back(std::move(message));
  hungry_ = false;
  wake_consumer(lock);
  return Put::done;
}

void Buffer::await_idle_consumer() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return stopped_ || abandoned_ || (consumer_idle_ && messages_.empty()); });
  if (stopped_) throw Stopped();
}

void Buffer::close() {
  Lock lock(mutex_);
  closed_ = true;
  hungry_ = false;
  wake_consumer(lock);
}

Buffer::Take Buffer::try_take(Message& message) {
  Lock lock(mutex_);
  const Take result = take_or_refuse(lock, message);
  if (result == Take::empty) consumer_refused_ = true;
  return result;
}

Buffer::Take Buffer::take(Message& message, const std::stop_token& interrupt) {
  Lock lock(mutex_);
  if (messages_.empty()) {
    lock.unlock();
    note_hunger();
    lock.lock();
  }
  if (messages_.empty()) {
    consumer_idle_ = true;
    changed_.notify_all();
    changed_.wait(lock, interrupt, [&] { return stopped_ || closed_ || !messages_.empty(); });
    consumer_idle_ = false;
  }
  hungry_ = false;
  if (stopped_) throw Stopped();
  return take_or_refuse(lock, message);
}

void Buffer::note_hunger() {
  Lock lock(mutex_);
  if (!messages_.empty() || closed_ || std::exchange(hungry_, true)) return;
  lock.unlock();
  if (on_hunger_) on_hunger_();
}

bool Buffer::hungry() const {
  const Lock lock(mutex_);
  return hungry_;
}

Buffer::Take Buffer::take_or_refuse(Lock& lock, Message& message) {
  if (messages_.empty()) return closed_ ? Take::ended : Take::empty;
  message = std::move(messages_.front());
  messages_.pop_front();
  hold(bytes_ - message.bytes);
  // Waking a producer for each small message would take a core from the consumer each time.
  if (bytes_ <= bound_ / 2) wake_producer(lock);
  return Take::done;
}

void Buffer::abandon() {
  std::deque<Message> dropped;  // These are freed after the lock is released, since an item may hold a permit.
  Lock lock(mutex_);
  if (std::exchange(abandoned_, true)) return;
  dropped.swap(messages_);
  hold(0);
  producer_refused_ = true;  // The producer must be woken even while it waits for its own input.
  wake_producer(lock);
  unwanted_.request_stop();
}

bool Buffer::abandoned() const {
  const Lock lock(mutex_);
  return abandoned_;
}

void Buffer::stop() {
  Lock lock(mutex_);
  stopped_ = true;
  lock.unlock();
  changed_.notify_all();
  unwanted_.request_stop();
}

size_t Buffer::peak_bytes() const {
  const Lock lock(mutex_);
  return peak_bytes_;
}

Buffer::Traffic Buffer::traffic() {
  const Lock lock(mutex_);
  hold(bytes_);
  traffic_.awaited = messages_.empty() && !closed_ && (consumer_refused_ || consumer_idle_);
  return traffic_;
}

void Buffer::hold(size_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> since = now - std::exchange(changed_at_, now);
  traffic_.byte_seconds += static_cast<double>(std::exchange(bytes_, bytes)) * since.count();
}

void Buffer::wake_consumer(Lock& lock) {
  const bool refused = std::exchange(consumer_refused_, false);
  lock.unlock();
  changed_.notify_all();
  if (refused) signals_.from_producer();
}

void Buffer::wake_producer(Lock& lock) {
  const bool refused = std::exchange(producer_refused_, false);
  lock.unlock();
  changed_.notify_all();
  if (refused) signals_.from_consumer();
}

}  // namespace flowtrain::graph
