#include "graph/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace flowtrain::graph {
namespace {

std::string escaped(const std::string& text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    // Graphviz would read an entity, and a control character has no place in a name.
    result += letter == '&' ? "&amp;" : std::string(1, letter >= 0 && letter < ' ' ? ' ' : letter);
  }
  return result;
}

std::string how_it_runs(const Node& node) {
  if (node.body) return "own thread";
  if (!node.stage.work) return "serial";
  return fmt::format("{} worker{}", node.spec.workers, node.spec.workers == 1 ? "" : "s");
}

/// A profile's nodes and edges, by name.
class Loads {
 public:
  explicit Loads(const Profile* profile) : profile_(profile) {
    if (profile == nullptr) return;
    for (const NodeProfile& node : profile->nodes) nodes_.emplace(node.name, &node);
    for (const EdgeProfile& edge : profile->edges) edges_.emplace(std::pair(edge.from, edge.to), &edge);
  }

  const NodeProfile* find(const Node& node) const {
    const auto found = nodes_.find(node.spec.name());
    return found == nodes_.end() ? nullptr : found->second;
  }

  std::string label_of(const Edge& edge) const {
    std::string bound = format_bytes(edge.buffer.bound());
    const auto found = edges_.find({edge.from.spec.name(), edge.to->spec.name()});
    if (found == edges_.end()) return bound;
    return fmt::format("{}\\n {:.0f}% of {}", rate_of(*found->second, *profile_), 100 * found->second->fill, bound);
  }

 private:
  const Profile* profile_;
  std::map<std::string, const NodeProfile*> nodes_;
  std::map<std::pair<std::string, std::string>, const EdgeProfile*> edges_;
};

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

std::string colour_of(double busy) {
  const double share = std::clamp(busy, 0.0, 1.0);
  return fmt::format("#ff{:02x}{:02x}", static_cast<int>(255 - 140 * share), static_cast<int>(255 - 175 * share));
}

std::string rate_of(const EdgeProfile& edge, const Profile& profile) {
  return format_bytes(static_cast<uint64_t>(static_cast<double>(edge.bytes) / std::max(profile.seconds, 1e-3))) + "/s";
}

std::string to_text(const Graph& graph, const Profile* profile) {
  const Loads loads(profile);
  size_t width = 0;
  for (const Node& node : graph.nodes()) width = std::max(width, node.spec.name().size());

  std::string text;
  for (const Node& node : graph.nodes()) {
    std::string line = fmt::format("{:{}}  {:10}", node.spec.name(), width, how_it_runs(node));
    if (const NodeProfile* load = loads.find(node)) line += fmt::format("  {:3.0f}% busy", 100 * load->whole.busy);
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
  const Loads loads(profile);
  std::string text = "digraph flowtrain {\n  node [shape=box, style=\"rounded,filled\", fillcolor=white];\n";
  for (const Node& node : graph.nodes()) {
    std::string label = how_it_runs(node);
    std::string fill;
    if (const NodeProfile* load = loads.find(node)) {
      label += fmt::format(", {:.0f}% busy", 100 * load->whole.busy);
      fill = fmt::format(", fillcolor=\"{}\"", colour_of(load->whole.busy));
    }
    text += fmt::format("  \"{0}\" [label=\"{0}\\n{1}\"{2}];\n", escaped(node.spec.name()), label, fill);
  }
  for (const Node& node : graph.nodes()) {
    for (const Edge& edge : node.outputs) {
      text += fmt::format("  \"{}\" -> \"{}\" [label=\" {}\"];\n", escaped(node.spec.name()),
                          escaped(edge.to->spec.name()), loads.label_of(edge));
    }
  }
  return text + "}\n";
}

Profile busiest_of(const Profile& profile, size_t& left_out) {
  constexpr size_t most_of_a_kind = 64;
  constexpr size_t shown_of_a_kind = 8;
  std::map<std::string, std::vector<const NodeProfile*>> kinds;
  for (const NodeProfile& node : profile.nodes) kinds[node.kind].push_back(&node);
  std::set<std::string> hidden;
  for (auto& [kind, nodes] : kinds) {
    if (nodes.size() <= most_of_a_kind || kind == "train") continue;
    std::ranges::stable_sort(nodes, std::greater(),
                             [](const NodeProfile* node) { return std::max(node->whole.busy, node->steady.busy); });
    for (size_t rank = shown_of_a_kind; rank < nodes.size(); ++rank) hidden.insert(nodes[rank]->name);
  }
  Profile shown = profile;
  left_out = std::erase_if(shown.nodes, [&](const NodeProfile& node) { return hidden.contains(node.name); });
  std::erase_if(shown.edges,
                [&](const EdgeProfile& edge) { return hidden.contains(edge.from) || hidden.contains(edge.to); });
  return shown;
}

std::string to_table(const Profile& profile) {
  size_t left_out = 0;
  const Profile shown = busiest_of(profile, left_out);
  size_t width = 4;
  for (const NodeProfile& node : shown.nodes) width = std::max(width, node.name.size());

  std::string text = fmt::format("{:{}} {:>9} {:>10} {:>6} {:>8} {:>8} {:>12}\n", "node", width, "items", "bytes",
                                 "busy", "starved", "blocked", "buffer peak");
  for (const NodeProfile& node : shown.nodes) {
    text += fmt::format("{:{}} {:>9} {:>10} {:>5.1f}% {:>7.1f}% {:>7.1f}% {:>12}\n", node.name, width, node.items,
                        format_bytes(node.bytes), 100 * node.whole.busy, 100 * node.whole.starved,
                        100 * node.whole.blocked, format_bytes(node.buffer_peak_bytes));
  }
  if (left_out > 0) text += fmt::format("and {} less busy nodes of those kinds\n", left_out);
  return text;
}

}  // namespace flowtrain::graph
