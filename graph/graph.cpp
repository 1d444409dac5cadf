#include "graph/graph.h"

#include <algorithm>
#include <chrono>

#include <condition_variable>
#include <thread>
#include "graph/runners.h"

namespace flowtrain::graph {

void Node::add_input(Edge& edge) {
  if (edge.to != nullptr) throw std::logic_error("two nodes read one output of " + edge.from.spec.name());
  edge.to = this;
  inputs.push_back(&edge);
}

Node& Graph::add(NodeSpec spec) {
  if (!names_.insert(spec.name()).second) throw std::logic_error("two nodes are named " + spec.name());
  return nodes_.emplace_back(std::move(spec));
}

void Graph::run() {
  for (const Node& node : nodes_) {
    for (const Edge& edge : node.outputs) {
      if (edge.to == nullptr) throw std::logic_error("nothing reads an output of " + node.spec.name());
    }
  }
  note(started_);
  const auto pace = std::ranges::find_if(nodes_, [](const Node& node) { return node.spec.sets_pace; });
  if (pace == nodes_.end()) {
    steadied_ = started_;
  } else {
    pace->meter.observe([this](uint64_t items) {
      if (items == 1) note(steadied_);
    });
  }

  std::vector<std::jthread> watching;
  watching.reserve(watchers_.size());
  for (const auto& watcher : watchers_) {
    watching.emplace_back([&watcher](const std::stop_token& done) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any sleeper;
      while (!sleeper.wait_for(lock, done, std::chrono::duration<double>(watcher.first),
                               [&] { return done.stop_requested(); }))
        watcher.second();
    });
  }
  const std::exception_ptr failure = run_nodes(nodes_, threads_);
  note(ended_);
  watching.clear();
  for (const auto& ending : endings_) ending();
  if (failure) std::rethrow_exception(failure);
}

Graph::Moment Graph::now() {
  Moment moment{.cores = core_time()};
  moment.time = std::chrono::steady_clock::now();
  for (Node& node : nodes_) {
    moment.readings.push_back(node.meter.read());
    for (Edge& edge : node.outputs) moment.traffic.push_back(edge.buffer.traffic());
  }
  return moment;
}

void Graph::note(std::optional<Moment>& moment) {
  const std::lock_guard lock(mutex_);
  moment = now();
}

Profile Graph::profile() {
  const std::lock_guard lock(mutex_);
  const Moment end = ended_ ? *ended_ : now();
  const Moment& start = started_ ? *started_ : end;
  const Moment& steady = steadied_ ? *steadied_ : end;
  const auto between = [](const Moment& from, const Moment& to) {
    return std::chrono::duration<double>(to.time - from.time).count();
  };
  const auto share = [&](double amount, const Moment& since) {
    return end.time > since.time ? amount / between(since, end) : 0;
  };
  Profile profile{between(start, end), between(start, steady), threads_, usable_cores()};
  const Moment& since = steadied_ ? steady : start;
  profile.used_cores = share(end.cores.used - since.cores.used, since);
  if (end.cores.idle && since.cores.idle) {
    // Under a quota, idle cores are not ours to have.
    profile.free_cores = std::clamp(profile.cores - profile.used_cores, 0.0,
                                    std::max(0.0, share(*end.cores.idle - *since.cores.idle, since)));
  }

  for (Node& node : nodes_) {
    const size_t index = profile.nodes.size();
    const Meter::Reading& reading = end.readings[index];
    const auto shares = [&](const Moment& from) {
      const Meter::Reading& before = from.readings[index];
      return Shares{share(reading.busy - before.busy, from), share(reading.starved - before.starved, from),
                    share(reading.blocked - before.blocked, from)};
    };
    NodeProfile& entry = profile.nodes.emplace_back(
        NodeProfile{node.spec.name(), node.spec.kind, node.spec.workers, node.body != nullptr, node.spec.sets_pace,
                    reading.items, reading.bytes, shares(start), shares(steady)});
    for (const Edge& edge : node.outputs) {
      entry.buffer_bytes = edge.buffer.bound();
      entry.buffer_peak_bytes = std::max(entry.buffer_peak_bytes, edge.buffer.peak_bytes());
      const Buffer::Traffic& traffic = end.traffic[profile.edges.size()];
      const double fill =
          share(traffic.byte_seconds, start) / static_cast<double>(std::max<size_t>(1, edge.buffer.bound()));
      profile.edges.push_back(
          {entry.name, edge.to != nullptr ? edge.to->spec.name() : "", traffic.bytes, std::min(1.0, fill)});
    }
  }
  return profile;
}

}  // namespace flowtrain::graph
