#pragma once

#include <concepts>
#include <optional>
#include <stop_token>

#include "graph/node.h"

namespace flowtrain::graph {

/// What may travel between nodes: it says how much memory it holds.
template <class T>
concept Item = std::movable<T> && requires(const T& item) {
  { item.bytes() } -> std::convertible_to<size_t>;
};

template <Item T>
Message wrap(T item) {
  const size_t bytes = item.bytes();
  return {std::make_shared<T>(std::move(item)), bytes};
}

template <Item T>
T unwrap(const Message& message) {
  return std::move(*static_cast<T*>(message.item.get()));
}

/// A node's output while the graph is being wired. Exactly one node must read it.
template <Item T>
struct Stream {
  Edge* edge;
};

/// How a node with its own thread receives. Its waits throw Stopped when another node fails.
template <Item T>
class Inlet {
 public:
  Inlet(Node& node, Stream<T> stream) : edge_(stream.edge) { node.add_input(*edge_); }

  /// Returns the next item, or nullopt at the stream's end or when `interrupt` is requested with no item queued.
  std::optional<T> next(const std::stop_token& interrupt = {}) const {
    const std::optional<Message> message = take(interrupt, Meter::Idle::starved);
    if (!message) return std::nullopt;
    return unwrap<T>(*message);
  }

  /// Returns the next item of a stream that has copies, or null where `next` would return nullopt.
  std::shared_ptr<const T> next_shared(const std::stop_token& interrupt = {}) const {
    return std::static_pointer_cast<const T>(take(interrupt, Meter::Idle::starved).value_or(Message{}).item);
  }

  /// Returns the next item of a control stream, which only says when to go on, or nullopt at its end. The meter does
  /// not count these items, and counts a wait for one as blocked, not starved.
  std::optional<T> next_order() const {
    const std::optional<Message> message = take({}, Meter::Idle::blocked);
    if (!message) return std::nullopt;
    return unwrap<T>(*message);
  }

 private:
  std::optional<Message> take(const std::stop_token& interrupt, Meter::Idle reason) const {
    Meter& meter = edge_->to->meter;
    meter.idle_as(reason);
    const Meter::Scope waiting(meter, -1);
    Message message;
    if (edge_->buffer.take(message, interrupt) != Buffer::Take::done) return std::nullopt;
    if (reason == Meter::Idle::starved) meter.count(message.bytes);
    return message;
  }

  Edge* edge_;
};

/// How a node with its own thread sends. Its waits throw Stopped when another node fails.
template <Item T>
class Outlet {
 public:
  explicit Outlet(Node& node) : edge_(&node.add_output()) {}

  Stream<T> stream() const { return {edge_}; }

  /// Waits for room. Returns false once the reader wants no more.
  bool put(T item) const {
    Message message = wrap(std::move(item));
    const size_t bytes = message.bytes;
    const Meter::Scope waiting = blocked();
    if (edge_->buffer.put(message) != Buffer::Put::done) return false;
    if (edge_->from.inputs.empty()) edge_->from.meter.count(bytes);
    return true;
  }

  /// Waits until the reader, which must have its own thread, has dealt with everything and asks for more.
  /// What the reader wrote before asking is then visible.
  void await_reader() const {
    const Meter::Scope waiting = blocked();
    edge_->buffer.await_idle_consumer();
  }

  /// Returns a token that is triggered once the reader wants no more, or a node has failed. A wait for anything but
  /// `put` must end then.
  std::stop_token unwanted() const { return edge_->buffer.unwanted(); }

  /// Returns a scope during which the node counts as blocked by a downstream node.
  Meter::Scope blocked() const {
    edge_->from.meter.idle_as(Meter::Idle::blocked);
    return Meter::Scope(edge_->from.meter, -1);
  }

 private:
  Edge* edge_;
};

}  // namespace flowtrain::graph
