#include "nodes/profile/watchers.h"

#include <fmt/core.h>

#include "graph/waits.h"
#include "nodes/common/io/file_system.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/store/report_json.h"

namespace flowtrain {

void log_stalls(graph::Graph& graph, double seconds) {
  const auto pace = std::ranges::find_if(graph.nodes(), [](const graph::Node& node) { return node.spec.sets_pace; });
  if (pace == graph.nodes().end()) return;
  constexpr int looks = 4;  // In that time.
  graph.every(seconds / looks, [&node = *pace, seconds, items = uint64_t{0}, idle = int64_t{0},
                                due = int64_t{looks}]() mutable {
    const uint64_t now = node.meter.read().items;
    idle = std::exchange(items, now) == now ? idle + 1 : 0;
    if (idle == 0) due = looks;
    if (idle < due) return;
    due *= 2;
    log::info(fmt::format("no progress for {}: {}", format_duration(seconds * static_cast<double>(idle) / looks),
                          graph::describe_waits(node)));
  });
}

void write_trace(graph::Graph& graph, const Path& file) {
  constexpr size_t most_spans = 1 << 20;
  for (graph::Node& node : graph.nodes()) node.meter.keep_spans(most_spans / graph.nodes().size());
  graph.at_end([&graph, file, origin = std::chrono::steady_clock::now()] {
    const auto microseconds = [](auto time) { return std::chrono::duration<double, std::micro>(time).count(); };
    std::string text =
        R"({"traceEvents": [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "flowtrain"}})";
    int track = 1;
    for (graph::Node& node : graph.nodes()) {
      text += fmt::format(
          ",\n"
          R"({{"ph": "M", "pid": 1, "tid": {}, "name": "thread_name", "args": {{"name": {}}}}})",
          ++track, ReportJson(node.spec.name()).dump());
      const std::string kind = ReportJson(node.spec.kind).dump();
      for (const auto& [start, end] : node.meter.spans()) {
        text += fmt::format(
            ",\n"
            R"({{"ph": "X", "pid": 1, "tid": {}, "name": {}, "ts": {:.1f}, "dur": {:.1f}}})",
            track, kind, microseconds(start - origin), microseconds(end - start));
      }
    }
    try {
      File(file, File::Mode::replace).write(text + "]}\n");
    } catch (const std::system_error& error) {
      log::warning(error.what());  // The run itself is not lost.
    }
  });
}

void keep_live_file(graph::Graph& graph, const Path& file, std::function<std::string()> text) {
  // It is only a view, so a failure to write it must not end the run, and it is not worth a sync.
  graph.every(1, [file, text = std::move(text)] {
    try {
      File(aside(file), File::Mode::replace).write(text());
      std::filesystem::rename(aside(file), file);
    } catch (const std::system_error&) {
      return;
    }
  });
  graph.at_end([file] {
    std::error_code ignored;
    for (const Path& path : {file, aside(file)}) std::filesystem::remove(path, ignored);
  });
}

}  // namespace flowtrain
