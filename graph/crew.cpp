#include "graph/crew.h"

#include <utility>
#include <vector>

#include "graph/fibers.h"

namespace flowtrain::graph {
namespace {

Meter::Scope waiting(Node& node, Meter::Idle reason) {
  node.meter.idle_as(reason);
  return Meter::Scope(node.meter, -1);
}

}  // namespace

void Crew::Task::Queue::push(Message message) {
  bytes += message.bytes;
  messages.push_back(std::move(message));
}

Message Crew::Task::Queue::pop() {
  Message message = std::move(messages.front());
  messages.pop_front();
  bytes -= message.bytes;
  return message;
}

Crew::Task::Intake::Intake(Crew& crew) : crew_(&crew) {
  const Meter::Scope idle = waiting(crew.node_, Meter::Idle::starved);
  std::unique_lock lock(crew.mutex_);
  crew.intake_freed_.wait(lock, [&] { return !crew.intake_taken_; });
  crew.intake_taken_ = true;
}

void Crew::Task::Intake::release() {
  Crew* crew = std::exchange(crew_, nullptr);
  if (crew == nullptr) return;
  const std::lock_guard lock(crew->mutex_);
  crew->intake_taken_ = false;
  crew->intake_freed_.notify_all();
}

Crew::Task::Task(Crew& crew) : crew_(crew), intake_(crew), number_(crew.tasks_++) {}

Permit Crew::Task::permit(Oversize& oversize, size_t bytes) {
  if (Permit permit = oversize.try_take(bytes)) return permit;
  deliver_in_turn();
  if (Permit permit = oversize.take(crew_.node_, bytes)) return permit;
  throw Stopped();
}

void Crew::Task::throw_if_unwanted() const {
  if (crew_.over_.stop_requested()) throw Stopped();
}

/// Reads ahead in the node's input, since the next task cannot begin until this one's items are out of the way.
bool Crew::Task::gather() {
  Buffer& input = crew_.node_.inputs.front()->buffer;
  while (intake_.held() && (inputs_.messages.empty() || inputs_.bytes < crew_.ahead_bytes_)) {
    Message message;
    Buffer::Take result = input.try_take(message);
    if (result == Buffer::Take::empty && inputs_.messages.empty()) {
      const Meter::Scope idle = waiting(crew_.node_, Meter::Idle::starved);
      result = input.take(message, crew_.over_.get_token());
    }
    throw_if_unwanted();
    if (result == Buffer::Take::empty) break;
    if (result == Buffer::Take::ended || crew_.ends_task_(message)) intake_.release();
    if (result == Buffer::Take::done) inputs_.push(std::move(message));
  }
  return !inputs_.messages.empty();
}

void Crew::Task::put_message(Message message) {
  outputs_.push(std::move(message));
  if (crew_.turn_ == number_ || outputs_.bytes > crew_.ahead_bytes_) deliver_in_turn();
}

void Crew::Task::deliver_in_turn() {
  Node& node = crew_.node_;
  const Meter::Scope idle = waiting(node, Meter::Idle::blocked);
  {
    std::unique_lock lock(crew_.mutex_);
    crew_.turned_.wait(lock, crew_.over_.get_token(), [&] { return crew_.turn_ == number_; });
  }
  throw_if_unwanted();
  while (!outputs_.messages.empty()) {
    Message message = outputs_.pop();
    const size_t bytes = message.bytes;
    if (node.outputs.front().buffer.put(message) != Buffer::Put::done) throw Stopped();
    node.meter.count(bytes);
  }
}

Crew::Crew(Node& node, size_t ahead_bytes, std::function<bool(const Message&)> ends_task)
    : node_(node), ahead_bytes_(ahead_bytes), ends_task_(std::move(ends_task)) {}

void Crew::run(const std::function<void(Task&)>& work) {
  const std::stop_callback end(node_.outputs.front().buffer.unwanted(), [this] { over_.request_stop(); });
  std::deque<Helper> others;
  try {
    for (int worker = 1; worker < node_.spec.workers; ++worker) {
      others.emplace_back([&] {
        const Meter::Scope busy(node_.meter);
        serve(work);
      });
    }
  } catch (...) {
    over_.request_stop();
    throw;
  }
  serve(work);
  const Meter::Scope idle(node_.meter, -1);
  others.clear();
  if (error_) std::rethrow_exception(error_);
}

void Crew::serve(const std::function<void(Task&)>& work) {
  try {
    while (serve_one(work)) {
    }
    return;
  } catch (const Stopped&) {
    over_.request_stop();
  } catch (...) {
    over_.request_stop();
    const std::lock_guard lock(mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

bool Crew::serve_one(const std::function<void(Task&)>& work) {
  Task task(*this);
  if (!task.gather()) return false;
  try {
    work(task);
  } catch (...) {
    task.deliver_in_turn();
    // The stop must come before the intake is freed, or another worker would take the rest of this task.
    over_.request_stop();
    throw;
  }
  task.deliver_in_turn();
  const std::lock_guard lock(mutex_);
  ++turn_;
  turned_.notify_all();
  return true;
}

}  // namespace flowtrain::graph
