#pragma once

// The kinds of node. Each keeps its items in order, and bounds its output in bytes. Beyond its buffer a node holds
// one finished item, or two for each worker. Where several items fail, the error is that of the earliest.
//
// Only sources, sinks and the crews of crew.h may block. A node with several inputs or outputs and its own thread is a
// `Graph::add` with Inlets, Outlets and a `body`.

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/ports.h"

namespace flowtrain::graph {

/// Sees its input in order, one item at a time, and makes any number of outputs. It is given more input only when
/// `pull` has nothing.
template <class S, class In>
concept Stateful = requires(S stage, In item) {
  stage.push(std::move(item));
  stage.finish();  // The input has ended.
  { *stage.pull() };
};

/// A Stateful with several inputs, which chooses the one to read next, so that timing cannot change its output.
template <class S, class In>
concept Merging = requires(S stage, size_t input, In item) {
  { stage.wanted() } -> std::same_as<std::optional<size_t>>;  // It returns nullopt when the stage is done.
  stage.push(input, std::move(item));
  stage.finish(input);
  { *stage.pull() };
};

namespace detail {

template <class S>
using Pulled = typename decltype(std::declval<S&>().pull())::value_type;

template <class S, class In>
struct OneInput {
  S stage;
  bool ended = false;

  std::optional<size_t> wanted() const { return ended ? std::nullopt : std::optional<size_t>(0); }
  void push(size_t /*input*/, In item) { stage.push(std::move(item)); }
  void finish(size_t /*input*/) {
    ended = true;
    stage.finish();
  }
  auto pull() { return stage.pull(); }
};

}  // namespace detail

/// The base of a Stateful that makes one output of each input: its `push` calls `emit`.
template <Item Out>
class OneToOne {
 public:
  void finish() {}
  std::optional<Out> pull() { return std::exchange(next_, std::nullopt); }

 protected:
  void emit(Out item) { next_ = std::move(item); }

 private:
  std::optional<Out> next_;
};

/// Calls `produce(outlet)` on a thread of its own. It should return when `put` gives false.
template <Item Out, class Produce>
Stream<Out> source(Graph& graph, NodeSpec spec, Produce produce) {
  Node& node = graph.add(std::move(spec));
  const Outlet<Out> outlet(node);
  node.body = [outlet, produce = std::move(produce)] { produce(outlet); };
  return outlet.stream();
}

/// Calls `consume(inlet)` on a thread of its own. When it returns, the nodes that feed it end too.
template <Item In, class Consume>
void sink(Graph& graph, NodeSpec spec, Stream<In> input, Consume consume) {
  Node& node = graph.add(std::move(spec));
  node.body = [inlet = Inlet<In>(node, input), consume = std::move(consume)] { consume(inlet); };
}

template <Item In, Merging<In> S>
Stream<detail::Pulled<S>> merge(Graph& graph, NodeSpec spec, const std::vector<Stream<In>>& inputs, S merger) {
  Node& node = graph.add(std::move(spec));
  for (const Stream<In>& input : inputs) node.add_input(*input.edge);
  const auto state = std::make_shared<S>(std::move(merger));
  node.stage.wanted = [state] { return state->wanted(); };
  node.stage.pull = [state]() -> std::optional<Message> {
    auto item = state->pull();
    if (!item) return std::nullopt;
    return wrap(std::move(*item));
  };
  node.stage.push = [state](size_t input, const std::optional<Message>& message) {
    if (message) {
      state->push(input, unwrap<In>(*message));
    } else {
      state->finish(input);
    }
  };
  return {&node.add_output()};
}

/// A merge whose outputs then pass through `work`, which up to `spec.workers` threads call at once.
template <Item In, Merging<In> S, class Work>
auto merge(Graph& graph, NodeSpec spec, const std::vector<Stream<In>>& inputs, S merger, Work work) {
  using Task = detail::Pulled<S>;
  Edge* edge = merge(graph, std::move(spec), inputs, std::move(merger)).edge;
  edge->from.stage.work = [work = std::move(work)](const Message& task) { return wrap(work(unwrap<Task>(task))); };
  return Stream<std::invoke_result_t<const Work&, Task>>{edge};
}

template <Item In, Stateful<In> S>
Stream<detail::Pulled<S>> stateful(Graph& graph, NodeSpec spec, Stream<In> input, S stage) {
  return merge<In>(graph, std::move(spec), {input}, detail::OneInput<S, In>{std::move(stage)});
}

/// A Stateful whose outputs then pass through `work`, which up to `spec.workers` threads call at once.
template <Item In, Stateful<In> S, class Work>
auto stateful(Graph& graph, NodeSpec spec, Stream<In> input, S stage, Work work) {
  return merge<In>(graph, std::move(spec), {input}, detail::OneInput<S, In>{std::move(stage)}, std::move(work));
}

/// Another output of a stage, with a buffer of its own. The two share each item, so their readers must take it with
/// `next_shared`. The stage ends when the first one's reader does.
template <Item T>
Stream<T> copy_of(Stream<T> stream) {
  return {&stream.edge->from.add_output()};
}

/// Passes each item through `work`, which up to `spec.workers` threads call at once.
template <Item In, class Work>
auto parallel_map(Graph& graph, NodeSpec spec, Stream<In> input, Work work) {
  struct Pass : OneToOne<In> {
    void push(In item) { this->emit(std::move(item)); }
  };
  return stateful(graph, std::move(spec), input, Pass{}, std::move(work));
}

}  // namespace flowtrain::graph
