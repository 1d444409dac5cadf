// The only code that touches tbb::flow.
//
// oneTBB's own queues are unbounded, and its rejecting nodes drop messages. So items wait in our Buffers, and the
// flow graph's edges carry two signals that can be neither refused nor lost: "there is input" forwards, and "there is
// room" backwards. No oneTBB task ever waits. A stage that cannot go on returns, and a signal starts it again.

#include "graph/runners.h"

#include <tbb/flow_graph.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <thread>

#include "graph/fibers.h"
#include "graph/graph.h"

namespace flowtrain::graph {
namespace {

namespace flow = tbb::flow;

struct Signal {};

/// Nodes that may share threads run as fibers if there are more than this many of them.
constexpr ptrdiff_t most_own_threads = 48;

/// Keeps the first failure, and stops every node when there is one. Exceptions never reach oneTBB, whose own
/// cancellation would silently skip the parallel loops of a training step.
class Failure {
 public:
  explicit Failure(std::deque<Node>& nodes) : nodes_(nodes) {}

  /// Returns whether `action` ran to its end.
  template <class Action>
  bool guard(const Node& node, const Action& action) {
    try {
      action();
      return true;
    } catch (const Stopped&) {
      return false;
    } catch (const KeepsItsType&) {
      report(std::current_exception());
    } catch (const std::bad_alloc&) {
      report(node, "the machine is out of memory");
    } catch (const std::exception& error) {
      report(node, error.what());
    } catch (...) {
      report(node, "an unknown exception");
    }
    return false;
  }

  void report(const Node& node, const std::string& cause) {
    report(std::make_exception_ptr(NodeError(node.spec.name(), cause)));
  }

  void report(std::exception_ptr error) {
    if (happened_.exchange(true)) return;
    error_ = std::move(error);
    for (Node& each : nodes_) {
      for (Edge& edge : each.outputs) edge.buffer.stop();
    }
  }

  bool happened() const { return happened_; }
  /// Returns the first failure. Call it only once no node is running.
  std::exception_ptr error() const { return error_; }

 private:
  std::deque<Node>& nodes_;
  std::atomic<bool> happened_ = false;
  std::exception_ptr error_;
};

class NodeRunner {
 public:
  NodeRunner(Node& node, Failure& failure) : node_(node), failure_(failure) {}
  NodeRunner(const NodeRunner&) = delete;
  NodeRunner& operator=(const NodeRunner&) = delete;
  virtual ~NodeRunner() = default;

  virtual flow::receiver<Signal>& receiver() = 0;
  virtual flow::sender<Signal>& sender() = 0;
  /// Tells the neighbouring stages that they may be able to go on.
  virtual void signal() = 0;

  bool ended() const { return ended_; }

 protected:
  void end() {
    ended_ = true;
    node_.meter.idle_as(Meter::Idle::not_running);
    for (Edge& edge : node_.outputs) edge.buffer.close();
    for (Edge* edge : node_.inputs) edge->buffer.abandon();
  }

  Node& node() const { return node_; }
  Failure& failure() const { return failure_; }

 private:
  Node& node_;
  Failure& failure_;
  bool ended_ = false;
};

/// Runs a node's body where it may block: on its own thread, or given a pool, on a fiber.
class ThreadRunner final : public NodeRunner {
 public:
  ThreadRunner(flow::graph& graph, Node& node, Failure& failure, FiberPool* fibers)
      : NodeRunner(node, failure),
        fibers_(fibers),
        async_(graph, flow::serial, [this](Signal, Async::gateway_type&) { start(); }) {}

  flow::receiver<Signal>& receiver() override { return async_; }
  flow::sender<Signal>& sender() override { return flow::output_port<0>(async_); }
  void signal() override { async_.gateway().try_put(Signal{}); }

 private:
  using Async = flow::async_node<Signal, Signal>;

  void start() {
    async_.gateway().reserve_wait();
    const bool started = failure().guard(node(), [this] {
      if (fibers_ != nullptr) return fibers_->start([this] { run(); });
      thread_ = start_thread([this] { run(); });
    });
    if (!started) async_.gateway().release_wait();
  }

  void run() {
    failure().guard(node(), [this] {
      const Meter::Scope busy(node().meter);
      node().body();
      if (!failure().happened()) end();
    });
    async_.gateway().release_wait();
  }

  FiberPool* fibers_;
  Async async_;
  std::jthread thread_;  // The thread comes last, so that it is joined before the other members are destroyed.
};

/// Runs a stage: its serial part in a multifunction_node, and its parallel work in a function_node.
class StageRunner final : public NodeRunner {
 public:
  StageRunner(flow::graph& graph, Node& node, Failure& failure)
      : NodeRunner(node, failure),
        logic_(node.stage),
        output_(node.outputs.front().buffer),
        // The window is twice the number of workers, so that one slow item does not idle the rest.
        window_(logic_.work ? 2 * node.spec.workers : 1),
        serial_(graph, flow::serial, [this](Signal, Serial::output_ports_type&) { on_signal(); }),
        parallel_(graph, node.spec.workers, [this](Slot* slot) { return work(*slot); }) {
    flow::make_edge(parallel_, serial_);
  }

  flow::receiver<Signal>& receiver() override { return serial_; }
  flow::sender<Signal>& sender() override { return flow::output_port<0>(serial_); }
  void signal() override { flow::output_port<0>(serial_).try_put(Signal{}); }

 private:
  using Serial = flow::multifunction_node<Signal, std::tuple<Signal>>;

  /// A message on its way out.
  struct Slot {
    Message message;
    /// Replaces the message if the work failed. It is thrown in its turn, so that the earliest error is reported.
    std::exception_ptr error;
    std::atomic<bool> ready = false;
  };

  void on_signal() {
    failure().guard(node(), [this] {
      while (!ended() && !failure().happened() && advance()) {
      }
    });
  }

  /// Does one thing, if anything can be done.
  bool advance() {
    if (output_.abandoned()) {
      return end_stage();
    }
    const bool ready = !slots_.empty() && slots_.front().ready;
    if (ready && deliver()) return true;
    if (slots_.size() < window_ && !exhausted_ && produce_or_fail_in_turn()) return true;
    if (exhausted_ && slots_.empty()) {
      return end_stage();
    }
    node().meter.idle_as(ready ? Meter::Idle::blocked : Meter::Idle::starved);
    return false;
  }

  /// Ends the stage and frees what its serial part holds, as the graph may run on for days. Always returns false.
  bool end_stage() {
    end();
    logic_.pull = nullptr;
    logic_.wanted = nullptr;
    logic_.push = nullptr;
    return false;
  }

  /// Only the oldest slot may ask for room, so credit goes in sequence order and later items cannot take it all.
  bool deliver() {
    if (slots_.front().error) std::rethrow_exception(slots_.front().error);
    const size_t bytes = slots_.front().message.bytes;
    for (; delivered_ < node().outputs.size(); ++delivered_) {
      Message message = slots_.front().message;
      if (node().outputs[delivered_].buffer.try_put(message) == Buffer::Put::full) return false;
    }
    delivered_ = 0;
    node().meter.count(bytes);
    slots_.pop_front();
    return true;
  }

  bool produce_or_fail_in_turn() {
    try {
      return produce();
    } catch (...) {
      Slot& slot = slots_.emplace_back();
      slot.error = std::current_exception();
      slot.ready = exhausted_ = true;
      return true;
    }
  }

  bool produce() {
    const Meter::Scope busy(node().meter);
    if (std::optional<Message> message = logic_.pull()) {
      Slot& slot = slots_.emplace_back();
      slot.message = std::move(*message);
      if (!logic_.work) {
        slot.ready = true;
      } else if (!parallel_.try_put(&slot)) {
        slots_.pop_back();
        throw std::logic_error("oneTBB refused a task");
      }
      return true;
    }

    const std::optional<size_t> input = logic_.wanted();
    if (!input) {
      exhausted_ = true;
      return true;
    }
    Message message;
    Buffer& buffer = node().inputs.at(*input)->buffer;
    const Buffer::Take result = buffer.try_take(message);
    if (result == Buffer::Take::empty && slots_.empty()) buffer.note_hunger();
    if (result == Buffer::Take::empty) return false;
    logic_.push(*input, result == Buffer::Take::done ? std::optional(std::move(message)) : std::nullopt);
    return true;
  }

  Signal work(Slot& slot) {
    if (failure().happened() || output_.abandoned()) return {};
    try {
      const Meter::Scope busy(node().meter);
      slot.message = logic_.work(std::move(slot.message));
    } catch (...) {
      slot.error = std::current_exception();
    }
    slot.ready = true;
    return {};
  }

  StageLogic& logic_;
  Buffer& output_;
  size_t window_;
  std::deque<Slot> slots_;
  size_t delivered_ = 0;  // Counts the outputs that have received the oldest slot.
  bool exhausted_ = false;
  Serial serial_;
  flow::function_node<Slot*, Signal> parallel_;
};

using Runners = std::map<const Node*, std::unique_ptr<NodeRunner>>;

void connect(Edge& edge, const Runners& runners) {
  NodeRunner& from = *runners.at(&edge.from);
  NodeRunner& to = *runners.at(edge.to);
  // A thread waits on the buffer itself, and needs no signal.
  if (!edge.to->body) flow::make_edge(from.sender(), to.receiver());
  if (!edge.from.body) flow::make_edge(to.sender(), from.receiver());
  edge.buffer.set_signals({.from_producer = [&from] { from.signal(); }, .from_consumer = [&to] { to.signal(); }});
}

}  // namespace

std::exception_ptr run_nodes(std::deque<Node>& nodes, int threads) {
  Failure failure(nodes);
  // The control alone can only lower the count; the arena lets it pass the number of cores.
  const tbb::global_control control(tbb::global_control::max_allowed_parallelism, threads);
  tbb::task_arena(threads).execute([&] {
    flow::graph graph;
    Runners runners;
    // The pool is declared after the runners, so that its fibers end before the runners are destroyed.
    std::optional<FiberPool> fibers;
    if (std::ranges::count_if(nodes, [](const Node& node) { return node.body && node.spec.may_share_thread; }) >
        most_own_threads)
      fibers.emplace(std::clamp(2 * threads, 4, 32));
    for (Node& node : nodes) {
      if (node.body) {
        runners[&node] = std::make_unique<ThreadRunner>(graph, node, failure,
                                                        fibers && node.spec.may_share_thread ? &*fibers : nullptr);
      } else {
        runners[&node] = std::make_unique<StageRunner>(graph, node, failure);
      }
    }
    for (Node& node : nodes) {
      for (Edge& edge : node.outputs) connect(edge, runners);
    }

    for (const Node& node : nodes) runners[&node]->receiver().try_put(Signal{});
    graph.wait_for_all();

    for (Node& node : nodes) {
      // To oneTBB, a stalled graph looks finished.
      if (!runners[&node]->ended()) failure.report(node, "the graph stalled before this node ended");
      node.meter.idle_as(Meter::Idle::not_running);
    }
  });
  return failure.error();
}

}  // namespace flowtrain::graph
