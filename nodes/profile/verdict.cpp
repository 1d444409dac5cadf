// Back-pressure gives every node the same throughput, so the one with the least time to spare is the limit. Were it
// infinitely fast, the run would take as long as the next busiest node is busy.

#include "nodes/profile/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "nodes/common/node_kinds.h"

namespace flowtrain {
namespace {

using Node = graph::NodeProfile;

/// Less than this is no room for another worker.
constexpr double least_free_cores = 0.25;

NodeKind::Role role_of(const Node& node) { return node_kind(node.kind).role; }

/// Whether more workers would make it faster.
bool has_workers(const Node& node) { return node_kind(node.kind).parallel() && node_kind(node.kind).advice.empty(); }

std::string advice_for(const Node& node, const graph::Profile& profile) {
  const std::string_view advice = node_kind(node.kind).advice;
  if (!has_workers(node)) return std::string(advice.empty() ? node_kind({}).advice : advice);
  return fmt::format("Raise node.{}.workers{}.", node.kind,
                     node.workers < profile.threads ? "" : ", and resources.threads with it");
}

std::string advice_for_training(const RunProfile& profile) {
  const auto share_of = [&](std::string_view phase) {
    double least = profile.devices.empty() ? 0 : 1;  // The device that the others wait for has the least.
    for (const DeviceProfile& device : profile.devices) {
      const auto found =
          std::ranges::find(device.phases, phase, [](const auto& each) { return std::string_view(each.first); });
      least = std::min(least, found == device.phases.end() ? 0 : found->second);
    }
    return least;
  };
  for (const char* phase : {"exchange", "optimizer"}) {
    if (share_of(phase) < 0.2) continue;
    return fmt::format(
        "The {} takes {:.0f}% of the time, whatever the batch's size. Raise batch.tokens or batch.sequences.", phase,
        100 * share_of(phase));
  }
  const bool on_cpu = !profile.devices.empty() && profile.devices.front().name.starts_with("train:cpu");
  if (on_cpu && profile.graph.threads < profile.graph.cores && profile.graph.free_cores.value_or(0) > 0.75)
    return "The model sets the pace, and cores are idle. Raise resources.threads.";
  return "The model sets the pace, as it should. More or faster resources.devices would help.";
}

/// What the verdict says of an input node, unless it is only short of a thread or a core.
void weigh_cores(const graph::Profile& profile, const Node& slowest, const std::function<double(const Node&)>& busy,
                 Verdict& verdict) {
  const double free = profile.free_cores.value_or(profile.cores - profile.used_cores);
  const double used = std::max(profile.used_cores, 1e-3);
  // A node that is busy and takes no core is waiting for a disk.
  if (used < 0.4 * busy(slowest) * slowest.workers && !has_workers(slowest)) return;
  double threads_in_use = 0;
  for (const Node& node : profile.nodes) threads_in_use += node.own_thread ? 0 : busy(node) * node.workers;
  if (free < least_free_cores && used > 0.2) {
    verdict.advice = fmt::format(
        "The machine has no free core: this run has {:.1f} of {}, so more workers would not help. Give it more cores, "
        "or stop what else runs.",
        used, profile.cores);
  } else if (!slowest.own_thread && threads_in_use > 0.9 * profile.threads && busy(slowest) < 0.9) {
    verdict.advice = "The input nodes wait for one another's threads. Raise resources.threads.";
  }
  const double room = (used + std::max(free, 0.0)) / used;
  if (verdict.gain && *verdict.gain <= room) return;
  verdict.gain = room;
  verdict.next = "the cores";
}

}  // namespace

Verdict judge(const RunProfile& profile) {
  const graph::Profile& graph = profile.graph;
  const auto at_startup = [&](const Node& node) {
    return node.sets_pace ? 0
                          : (node.whole.busy * graph.seconds - node.steady.busy * graph.steady_seconds()) /
                                std::max(graph.startup_seconds, 1e-9);
  };
  const bool only_startup = graph.steady_seconds() <= 0;
  const std::function<double(const Node&)> busy = [&](const Node& node) {
    return only_startup ? node.whole.busy : node.steady.busy;
  };
  const Node& slowest = *std::ranges::max_element(graph.nodes, {}, busy);
  Verdict verdict{.bottleneck = slowest.name,
                  .at_startup = std::ranges::max_element(graph.nodes, {}, at_startup)->name};

  const auto pace = std::ranges::find(graph.nodes, true, &Node::sets_pace);
  if (only_startup && graph.seconds >= 1) {
    verdict.advice = "The start-up did not end, so a longer run must show what limits the rest. For the start-up: " +
                     advice_for(slowest, graph);
    return verdict;
  }
  if (graph.steady_seconds() < 1 || (pace != graph.nodes.end() && pace->items < 3)) {
    verdict.advice = "It was too short to judge: that takes a second, and three batches, after the start-up.";
    return verdict;
  }

  verdict.conclusive = true;
  const bool trains = role_of(slowest) == NodeKind::Role::training;
  double next_busy = 0;
  for (const Node& node : graph.nodes) {
    if (&node == &slowest || (trains && role_of(node) == NodeKind::Role::training) || busy(node) <= next_busy) continue;
    next_busy = busy(node);
    verdict.next = node.name;
    verdict.gain = 1 / std::min(next_busy, 1.0);
  }
  verdict.advice = trains ? advice_for_training(profile) : advice_for(slowest, graph);
  if (role_of(slowest) == NodeKind::Role::input) weigh_cores(graph, slowest, busy, verdict);
  return verdict;
}

std::string describe(const Verdict& verdict, const graph::Profile& profile) {
  std::string text;
  if (profile.startup_seconds >= 1)
    text = fmt::format("start-up: {:.1f} s before the first batch, limited by {}\n", profile.startup_seconds,
                       verdict.at_startup);
  if (!verdict.conclusive) return text + fmt::format("bottleneck: not known. {}\n", verdict.advice);
  text += "bottleneck: " + verdict.bottleneck;
  if (verdict.gain) {
    const std::string times =
        *verdict.gain > 100 ? "over 100" : fmt::format("{:.{}f}", *verdict.gain, *verdict.gain < 10 ? 1 : 0);
    text += fmt::format("; the run could go {} times as fast before {} would limit it", times, verdict.next);
  }
  return fmt::format("{}. {}\n", text, verdict.advice);
}

}  // namespace flowtrain
