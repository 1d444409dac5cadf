// flowtrain-overlap JOB [KEY=VALUE...]: trains a job for a few seconds at a time, with its input beside its steps and
// with the two taking turns, and prints the median tokens a second of each as JSON. The device gets one thread, as a
// GPU takes, and the input nodes get the others.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "graph/graph.h"
#include "nodes/commands/inspect/trial.h"

namespace {

using namespace flowtrain;

/// Holds each step back until the input nodes have refilled their buffers, and all rest.
void take_turns(graph::Graph& graph) {
  for (graph::Node& node : graph.nodes()) {
    if (!node.spec.sets_pace) continue;
    node.meter.observe([&graph](uint64_t /*items*/) {
      const auto rests = [](graph::Node& each) { return each.meter.idle().has_value(); };
      // One node may have ended its work an instant before the next begins.
      for (int looks = 0; looks < 3; std::this_thread::sleep_for(std::chrono::microseconds(20)))
        looks = std::ranges::all_of(graph.nodes(), rests) ? looks + 1 : 0;
    });
  }
}

double tokens_per_second(const Job& job) {
  const Trial trial = run_trial(job, {.seconds = 6});
  return static_cast<double>(trial.tokens) / trial.profile.graph.seconds;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 2) throw std::runtime_error("usage: flowtrain-overlap JOB [KEY=VALUE...]");
  Job overlapped = load_job({arguments[1], {arguments + 2, arguments + count}});
  overlapped.devices.threads = 1;
  Job in_turns = overlapped;
  in_turns.observers.emplace_back(take_turns);
  std::array<std::array<double, 5>, 2> rates{};
  for (size_t round = 0; round < rates[0].size(); ++round) {
    rates[0][round] = tokens_per_second(overlapped);
    rates[1][round] = tokens_per_second(in_turns);
  }
  for (auto& each : rates) std::ranges::sort(each);
  std::puts(fmt::format(R"({{"overlapped": {:.0f}, "in_turns": {:.0f}, "gain": {:.2f}}})", rates[0][2], rates[1][2],
                        rates[0][2] / rates[1][2])
                .c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
