#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include "graph/condition.h"

namespace flowtrain::graph {

/// An item of any type, and the memory that it holds.
struct Message {
  std::shared_ptr<void> item;
  size_t bytes = 0;
};

/// Thrown from a wait when another node has failed. Let it pass: the graph catches it.
class Stopped : public std::exception {};

/// The messages between one producer and one consumer, in order, bounded in bytes. Thread-safe.
///
/// A message enters only when its bytes fit under the bound, or when the buffer is empty, so that one larger than
/// the bound still passes, alone. The producer keeps a refused message: nothing is dropped.
class Buffer {
 public:
  enum class Put : std::uint8_t { done, full, abandoned };
  enum class Take : std::uint8_t { done, empty, ended };

  /// Called, with no lock held, by the side that made progress possible for the other, after a `try_` was refused.
  struct Signals {
    std::function<void()> from_producer;
    std::function<void()> from_consumer;
  };

  explicit Buffer(size_t bound) : bound_(bound) {}
  void set_signals(Signals signals) { signals_ = std::move(signals); }

  /// Moves from `message` only on `done`.
  Put try_put(Message& message);
  /// Waits for room, and so never gives `full`. Throws Stopped.
  Put put(Message& message);
  /// Waits until the consumer has dealt with every message and waits in `take` for more. Throws Stopped.
  void await_idle_consumer();
  /// Tells the consumer that no more messages will come.
  void close();

  Take try_take(Message& message);
  /// Waits for a message or the end, and gives `empty` only once `interrupt` is requested. Throws Stopped.
  Take take(Message& message, const std::stop_token& interrupt);
  /// Says that the consumer has nothing in hand, and can do nothing until a message comes. A wait in `take` says so
  /// too.
  void note_hunger();
  /// Returns whether the consumer is still idle for lack of a message, as `note_hunger` reported.
  bool hungry() const;
  /// Sets an action that is called, with no lock held, each time the consumer becomes hungry. Set it before the buffer
  /// is used.
  void on_hunger(std::function<void()> action) { on_hunger_ = std::move(action); }
  /// Tells the producer that the consumer wants no more messages, and drops those that are queued.
  void abandon();
  bool abandoned() const;
  /// Returns a token that `abandon` and `stop` trigger, for a producer that waits for anything other than room.
  std::stop_token unwanted() const { return unwanted_.get_token(); }

  /// Makes every wait, now and later, throw Stopped.
  void stop();

  size_t bound() const { return bound_; }
  size_t peak_bytes() const;
  struct Traffic {
    uint64_t bytes = 0;       ///< Counts the bytes that have entered the buffer.
    double byte_seconds = 0;  ///< Integrates the buffered bytes over time.
    bool awaited = false;     ///< This is true while the consumer waits for a message.
  };
  Traffic traffic();

 private:
  using Lock = std::unique_lock<std::mutex>;
  bool fits(size_t bytes) const { return messages_.empty() || bytes_ + bytes <= bound_; }
  Put put_or_refuse(Lock& lock, Message& message);
  Take take_or_refuse(Lock& lock, Message& message);
  void wake_consumer(Lock& lock);
  void wake_producer(Lock& lock);
  void hold(size_t bytes);

  const size_t bound_;
  Signals signals_;
  std::function<void()> on_hunger_;
  std::stop_source unwanted_;
  mutable std::mutex mutex_;
  Condition changed_;
  std::deque<Message> messages_;
  size_t bytes_ = 0;
  size_t peak_bytes_ = 0;
  Traffic traffic_;
  std::chrono::steady_clock::time_point changed_at_;
  bool producer_refused_ = false;
  bool consumer_refused_ = false;
  bool consumer_idle_ = false;
  bool hungry_ = false;
  bool closed_ = false;
  bool abandoned_ = false;
  bool stopped_ = false;
};

}  // namespace flowtrain::graph
