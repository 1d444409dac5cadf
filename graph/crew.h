#pragma once

// A node whose workers each have a thread, for work that makes many items of many and cannot return halfway, such as
// a library that calls back for its input.

#include <atomic>
#include <deque>
#include <mutex>

#include "graph/graph.h"
#include "graph/oversize.h"
#include "graph/ports.h"

namespace flowtrain::graph {

/// An input of a crew. The items up to one that ends a task go to one worker.
template <class T>
concept TaskPart = Item<T> && requires(const T& item) {
  { item.ends_task() } -> std::same_as<bool>;
};

/// Deals tasks to a node's workers, and passes on what they make, or throw, in the order of the tasks.
class Crew {
 public:
  /// A worker's hold on one task. Its waits throw Stopped once nothing more is wanted.
  class Task {
   public:
    /// Returns the task's next item, or nullopt after its last.
    template <TaskPart In>
    std::optional<In> next() {
      if (!gather()) return std::nullopt;
      return unwrap<In>(inputs_.pop());
    }
    template <Item Out>
    void put(Out item) {
      put_message(wrap(std::move(item)));
    }
    /// Returns a permit for a huge item that the worker is about to make. If the allowance has no room, the task first
    /// waits for its turn.
    Permit permit(Oversize& oversize, size_t bytes);
    /// Throws Stopped if the crew's output is no longer wanted. Call it during long work that neither takes nor puts.
    void throw_if_unwanted() const;
    /// Returns a token that is triggered once the crew's output is no longer wanted, for a wait of the worker's own.
    std::stop_token unwanted() const { return crew_.over_.get_token(); }

   private:
    friend class Crew;

    struct Queue {
      void push(Message message);
      Message pop();

      std::deque<Message> messages;
      size_t bytes = 0;
    };

    /// The right to take from the node's input, which one task has at a time.
    class Intake {
     public:
      explicit Intake(Crew& crew);
      Intake(const Intake&) = delete;
      Intake& operator=(const Intake&) = delete;
      ~Intake() { release(); }

      bool held() const { return crew_ != nullptr; }
      void release();

     private:
      Crew* crew_;
    };

    explicit Task(Crew& crew);
    bool gather();
    void put_message(Message message);
    void deliver_in_turn();

    Crew& crew_;
    Intake intake_;  ///< Held until the task's last item is taken from the node's input.
    uint64_t number_ = 0;
    Queue inputs_;
    Queue outputs_;
  };

  /// The node has one input and one output. A worker holds up to `ahead_bytes` of each before its turn.
  Crew(Node& node, size_t ahead_bytes, std::function<bool(const Message&)> ends_task);

  /// Returns when the input has ended, or nothing more is wanted. `work` must take all of its task's items.
  void run(const std::function<void(Task&)>& work);

 private:
  void serve(const std::function<void(Task&)>& work);
  bool serve_one(const std::function<void(Task&)>& work);

  Node& node_;
  size_t ahead_bytes_;
  std::function<bool(const Message&)> ends_task_;
  std::stop_source over_;
  uint64_t tasks_ = 0;
  std::mutex mutex_;
  Condition intake_freed_;
  bool intake_taken_ = false;
  Condition turned_;
  std::atomic<uint64_t> turn_ = 0;
  std::exception_ptr error_;
};

/// Calls `work(task)` for each task of the input, on up to `spec.workers` threads at once.
template <Item Out, TaskPart In>
Stream<Out> crew(Graph& graph, NodeSpec spec, Stream<In> input, size_t ahead_bytes,
                 std::function<void(Crew::Task&)> work) {
  Node& node = graph.add(std::move(spec));
  node.add_input(*input.edge);
  node.body = [&node, ahead_bytes, work = std::move(work)] {
    const auto ends_task = [](const Message& part) { return static_cast<const In*>(part.item.get())->ends_task(); };
    Crew(node, ahead_bytes, ends_task).run(work);
  };
  return {&node.add_output()};
}

}  // namespace flowtrain::graph
