// What keeps a graph within its threads and its memory: fibers, and permits for huge items.

#include <gmock/gmock.h>

#include <filesystem>

#include "graph/fibers.h"
#include "graph/oversize.h"
#include "graph/stages.h"

namespace flowtrain::graph {
namespace {

struct Item {
  int value = 0;
  Permit permit;

  static size_t bytes() { return 10; }
  static bool ends_task() { return true; }
};

ptrdiff_t threads_of_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), std::filesystem::directory_iterator());
}

void raise_to(std::atomic<ptrdiff_t>& most, ptrdiff_t value) {
  for (ptrdiff_t seen = most; seen < value && !most.compare_exchange_weak(seen, value);) continue;
}

/// Adds 300 sources that may share threads, each of which gives 0 to 19 to a sink of its own.
void add_lanes(Graph& graph, const std::function<void(int lane, int value)>& take) {
  for (int lane = 0; lane < 300; ++lane) {
    const std::string label = std::to_string(lane);
    const auto items = source<Item>(graph, {.kind = "count", .label = label, .buffer = 10, .may_share_thread = true},
                                    [](const Outlet<Item>& outlet) {
                                      for (int value = 0; value < 20 && outlet.put({value});) ++value;
                                    });
    sink(graph, {.kind = "take", .label = label, .may_share_thread = true}, items, [=](const Inlet<Item>& inlet) {
      while (const std::optional<Item> item = inlet.next()) take(lane, item->value);
    });
  }
}

TEST(Fibers, HundredsOfBlockingNodesShareAFewThreadsAndKeepTheirOrder) {
  const ptrdiff_t before = threads_of_process();
  std::atomic<ptrdiff_t> most = 0;
  std::vector<int> next(300);
  Graph graph(2);
  add_lanes(graph, [&](int lane, int value) {
    EXPECT_EQ(value, next[lane]++);
    if (value == 10) raise_to(most, threads_of_process());
  });
  graph.run();
  EXPECT_THAT(next, testing::Each(20));
  EXPECT_LT(most - before, 16);
}

TEST(Fibers, AnErrorOnOneEndsThemAll) {
  Graph graph(2);
  add_lanes(graph, [](int lane, int value) {
    if (lane == 150 && value == 7) throw std::runtime_error("lane 150");
  });
  EXPECT_THAT([&] { graph.run(); }, testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("lane 150")));
}

TEST(Fibers, AStopWakesAFiberAndItsHelperWhileOneThreadServesBoth) {
  std::mutex mutex;
  Condition never;
  std::stop_source stop;
  std::atomic<int> woken = 0;
  const auto wait = [&] {
    std::unique_lock lock(mutex);
    never.wait(lock, stop.get_token(), [] { return false; });
    ++woken;
  };
  {
    FiberPool pool(1);
    pool.start([&] {
      const Helper helper(wait);
      wait();
    });
    pool.start([&] { stop.request_stop(); });
  }
  EXPECT_EQ(woken, 2);
}

/// The most items that were alive at once, of 200 that each need a permit for 100 bytes, behind roomy buffers.
ptrdiff_t most_alive(size_t allowance) {
  const auto oversize = std::make_shared<Oversize>();
  std::atomic<ptrdiff_t> alive = 0;
  std::atomic<ptrdiff_t> most = 0;
  Graph graph(4);
  Stream<Item> items = source<Item>(graph, {"make", "", 1000}, [&](const Outlet<Item>& outlet) {
    for (int value = 0; value < 200; ++value) {
      Permit permit = oversize->take(outlet.stream().edge->from, 100);
      raise_to(most, ++alive);
      outlet.put({value, Permit(nullptr, [&alive, permit = std::move(permit)](void* /*nothing*/) { --alive; })});
    }
  });
  for (const char* label : {"a", "b"})
    items = parallel_map(graph, {"pass", label, 1000, 4}, items, [](Item item) { return item; });
  int next = 0;
  sink(graph, {"take"}, items, [&](const Inlet<Item>& inlet) {
    while (const std::optional<Item> item = inlet.next()) {
      EXPECT_EQ(item->value, next++);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  oversize->watch(graph, allowance);
  graph.run();
  EXPECT_EQ(next, 200);
  return most;
}

TEST(Oversize, ItemsInFlightStayWithinTheAllowance) { EXPECT_LE(most_alive(350), 3); }

TEST(Oversize, ItemsBeyondTheAllowancePassOneAtATime) { EXPECT_EQ(most_alive(0), 1); }

}  // namespace
}  // namespace flowtrain::graph
