#include "graph/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace flowtrain::graph {
namespace {

std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result;
}

std::string how_it_runs(const Node& node) {
  if (node.body) return "own thread";
  if (!node.stage.work) return "serial";
  return fmt::format("{} worker{}", node.spec.workers, node.spec.workers == 1 ? "" : "s");
}

const NodeProfile* find(const Profile* profile, const Node& node) {
  if (profile == nullptr) return nullptr;
  const auto found = std::ranges::find(profile->nodes, node.spec.name(), &NodeProfile::name);
  return found == profile->nodes.end() ? nullptr : &*found;
}

}  // namespace

std::string format_bytes(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  std::string number = fmt::format("{:.1f}", amount);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + " " + units.at(unit);
}

std::string to_text(const Graph& graph, const Profile* profile) {
  size_t width = 0;
  for (const Node& node : graph.nodes()) width = std::max(width, node.spec.name().size());

  std::string text;
  for (const Node& node : graph.nodes()) {
    std::string line = fmt::format("{:{}}  {:10}", node.spec.name(), width, how_it_runs(node));
    if (const NodeProfile* load = find(profile, node)) line += fmt::format("  {:3.0f}% busy", 100 * load->busy);
    std::vector<std::string> readers;
    readers.reserve(node.outputs.size());
    for (const Edge& edge : node.outputs) readers.push_back(edge.to->spec.name());
    if (!readers.empty())
      line += fmt::format("  {:>8} -> {}", format_bytes(node.spec.buffer), fmt::join(readers, ", "));
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string to_dot(const Graph& graph, const Profile* profile) {
  std::string text = "digraph flowtrain {\n  node [shape=box, style=\"rounded,filled\", fillcolor=white];\n";
  for (const Node& node : graph.nodes()) {
    std::string label = how_it_runs(node);
    std::string fill;
    if (const NodeProfile* load = find(profile, node)) {
      label += fmt::format(", {:.0f}% busy", 100 * load->busy);
      fill = fmt::format(", fillcolor=\"0.03 {:.2f} 1\"", 0.7 * std::clamp(load->busy, 0.0, 1.0));
    }
    text += fmt::format("  \"{0}\" [label=\"{0}\\n{1}\"{2}];\n", escaped(node.spec.name()), label, fill);
  }
  for (const Node& node : graph.nodes()) {
    for (const Edge& edge : node.outputs) {
      text += fmt::format("  \"{}\" -> \"{}\" [label=\" {}\"];\n", escaped(node.spec.name()),
                          escaped(edge.to->spec.name()), format_bytes(edge.buffer.bound()));
    }
  }
  return text + "}\n";
}

std::string to_table(const Profile& profile) {
  size_t width = 4;
  for (const NodeProfile& node : profile.nodes) width = std::max(width, node.name.size());

  std::string text = fmt::format("{:{}} {:>9} {:>10} {:>6} {:>8} {:>8} {:>12}\n", "node", width, "items", "bytes",
                                 "busy", "starved", "blocked", "buffer peak");
  for (const NodeProfile& node : profile.nodes) {
    text += fmt::format("{:{}} {:>9} {:>10} {:>5.1f}% {:>7.1f}% {:>7.1f}% {:>12}\n", node.name, width, node.items,
                        format_bytes(node.bytes), 100 * node.busy, 100 * node.starved, 100 * node.blocked,
                        format_bytes(node.buffer_peak_bytes));
  }
  return text;
}

}  // namespace flowtrain::graph
