#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "graph/drawing.h"
#include "nodes/profile/page.h"

namespace flowtrain {
namespace {

constexpr double box_width = 96;
constexpr double box_height = 50;
constexpr double column_step = 162;
constexpr double row_step = 62;

struct Place {
  int column = 0;
  double row = 0;

  double x() const { return 2 + column * column_step; }
  double y() const { return 2 + row * row_step + box_height / 2; }
};

/// Counts for each node the most edges that lie between it and an end of the graph.
std::map<std::string, int> distances_to_the_end(const graph::Profile& profile) {
  std::multimap<std::string, std::string> readers;
  for (const graph::EdgeProfile& edge : profile.edges) readers.emplace(edge.from, edge.to);
  std::map<std::string, int> distances;
  for (size_t index = profile.nodes.size(); index-- > 0;) {
    int& distance = distances[profile.nodes[index].name];
    for (auto [edge, end] = readers.equal_range(profile.nodes[index].name); edge != end; ++edge)
      distance = std::max(distance, distances[edge->second] + 1);
  }
  return distances;
}

/// Gives the training data's nodes of each kind one box, and likewise those of the held-out sets. A box is as busy as
/// its busiest node, and its edges carry the sum of the bytes. `bottleneck` becomes the name of its box.
graph::Profile folded(const graph::Profile& profile, std::string& bottleneck) {
  const std::map<std::string, int> distances = distances_to_the_end(profile);
  std::map<std::pair<std::string, bool>, std::vector<const graph::NodeProfile*>> groups;
  for (const graph::NodeProfile& node : profile.nodes) {
    const bool held_out = node.name.starts_with(node.kind + ":valid.") || node.name.starts_with(node.kind + ":test.");
    groups[{node.kind, held_out}].push_back(&node);
  }
  graph::Profile result{.seconds = profile.seconds};
  std::map<std::string, std::string> boxes;
  std::map<std::string, int> box_distances;
  for (const auto& [key, nodes] : groups) {
    graph::NodeProfile& box = result.nodes.emplace_back(*nodes.front());
    if (nodes.size() > 1) box.name = fmt::format("{}:{} {}", box.kind, nodes.size(), key.second ? "held-out" : "nodes");
    for (const graph::NodeProfile* node : nodes) {
      boxes[node->name] = box.name;
      box.whole.busy = std::max(box.whole.busy, node->whole.busy);
      box_distances[box.name] = std::max(box_distances[box.name], distances.at(node->name));
    }
  }
  std::ranges::stable_sort(result.nodes, std::greater(),
                           [&](const graph::NodeProfile& box) { return box_distances.at(box.name); });
  std::map<std::pair<std::string, std::string>, std::vector<const graph::EdgeProfile*>> bundles;
  for (const graph::EdgeProfile& edge : profile.edges) bundles[{boxes[edge.from], boxes[edge.to]}].push_back(&edge);
  for (const auto& [ends, edges] : bundles) {
    if (ends.first == ends.second) continue;
    graph::EdgeProfile& bundle = result.edges.emplace_back(graph::EdgeProfile{ends.first, ends.second});
    for (const graph::EdgeProfile* edge : edges) {
      bundle.bytes += edge->bytes;
      bundle.fill += edge->fill / static_cast<double>(edges.size());
    }
  }
  bottleneck = boxes[bottleneck];
  return result;
}

/// Goes from white for an idle node to blue for a busy one. Being busy is no fault, so it is not red.
std::string blue_of(double busy) {
  const auto channel = [&](int drop) { return static_cast<int>(255 - drop * std::clamp(busy, 0.0, 1.0)); };
  return fmt::format("#{:02x}{:02x}{:02x}", channel(115), channel(65), channel(15));
}

/// A node comes after all that feed it, in the profile as in the picture.
std::map<std::string, Place> lay_out(const graph::Profile& profile) {
  std::map<std::string, Place> places;
  std::map<std::string, std::vector<std::string>> inputs;
  std::map<std::string, std::vector<std::string>> readers;
  for (const graph::EdgeProfile& edge : profile.edges) {
    inputs[edge.to].push_back(edge.from);
    readers[edge.from].push_back(edge.to);
  }
  for (const graph::NodeProfile& node : profile.nodes) {
    for (const std::string& input : inputs[node.name])
      places[node.name].column = std::max(places[node.name].column, places[input].column + 1);
  }
  // Each moves up to its first reader, so that edges are short.
  for (size_t index = profile.nodes.size(); index-- > 0;) {
    const std::string& name = profile.nodes[index].name;
    int first = INT32_MAX;
    for (const std::string& reader : readers[name]) first = std::min(first, places[reader].column);
    if (first != INT32_MAX) places[name].column = first - 1;
  }
  double sources = 0;
  std::map<int, std::vector<double>> taken;
  for (const graph::NodeProfile& node : profile.nodes) {
    Place& place = places[node.name];
    const std::vector<std::string>& own = inputs[node.name];
    place.row = own.empty() ? sources++ : 0;
    for (const std::string& input : own) place.row += places[input].row / static_cast<double>(own.size());
    while (std::ranges::any_of(taken[place.column], [&](double row) { return std::abs(row - place.row) < 0.99; }))
      place.row += 0.5;
    taken[place.column].push_back(place.row);
  }
  return places;
}

std::string edge_picture(const graph::EdgeProfile& edge, const graph::Profile& profile, const Place& from,
                         const Place& to, bool labelled) {
  const double start = from.x() + box_width;
  const double middle = (start + to.x()) / 2;
  std::string path = fmt::format(R"svg(<path d="M{0} {1}C{2} {1} {2} {3} {4} {3}" fill="none" stroke="#aab0b6"/>)svg",
                                 start, from.y(), middle + 20, to.y(), to.x());
  if (!labelled) return path;
  return path +
         fmt::format(
             R"(<g font-size="10" fill="#60666d"><text x="{0}" y="{1}">{2}</text><text x="{0}" y="{3}">{4:.0f}% full</text></g>)",
             start + 4, from.y() - 4, graph::rate_of(edge, profile), from.y() + 12, 100 * edge.fill);
}

std::string node_picture(const graph::NodeProfile& node, const Place& place, bool limits) {
  const std::string label = node.name.substr(std::min(node.name.size(), node.kind.size() + 1));
  constexpr size_t letters_that_fit = 16;
  const std::string squeeze = label.size() > letters_that_fit
                                  ? fmt::format(R"( textLength="{}" lengthAdjust="spacingAndGlyphs")", box_width - 6)
                                  : "";
  return fmt::format(
      R"svg(<g transform="translate({} {})" text-anchor="middle"><title>{}</title><rect x="{}" y="{}" width="{}" height="{}" rx="7" fill="{}" stroke="#333" stroke-width="{}"/>)svg"
      R"(<text y="{}" font-weight="bold">{}</text><text y="4" font-size="10"{}>{}</text><text y="{}" font-size="11">{:.0f}% busy</text></g>)",
      place.x() + box_width / 2, place.y(), html_text(node.name), -box_width / 2, -box_height / 2, box_width,
      box_height, blue_of(node.whole.busy), limits ? 3 : 0.7, label.empty() ? -3 : -10, html_text(node.kind), squeeze,
      html_text(label), label.empty() ? 12 : 18, 100 * node.whole.busy);
}

std::string picture_of(const graph::Profile& profile, const std::string& bottleneck) {
  std::map<std::string, Place> places = lay_out(profile);
  std::string parts;
  const std::string* last = nullptr;
  for (const graph::EdgeProfile& edge : profile.edges) {
    // A node's further outputs are copies of its first, or only orders.
    const bool labelled = (last == nullptr || *last != edge.from) && !edge.from.starts_with("train");
    parts += edge_picture(edge, profile, places[edge.from], places[edge.to], labelled) + "\n";
    last = &edge.from;
  }
  double width = 0;
  double height = 0;
  for (const graph::NodeProfile& node : profile.nodes) {
    const Place& place = places[node.name];
    parts += node_picture(node, place, node.name == bottleneck) + "\n";
    width = std::max(width, place.x() + box_width + 2);
    height = std::max(height, place.y() + box_height / 2 + 2);
  }
  return fmt::format("<svg viewBox=\"0 0 {0} {1}\" width=\"{0}\" role=\"img\" aria-label=\"The graph\">\n{2}</svg>\n",
                     width, height, parts);
}

}  // namespace

std::string graph_picture(const graph::Profile& profile, const std::string& bottleneck) {
  constexpr ptrdiff_t most_sources = 8;
  if (std::ranges::count(profile.nodes, "read", &graph::NodeProfile::kind) <= most_sources)
    return picture_of(profile, bottleneck);
  std::string box = bottleneck;
  const graph::Profile boxes = folded(profile, box);
  return picture_of(boxes, box);
}

}  // namespace flowtrain
