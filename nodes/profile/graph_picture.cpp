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
      box_height, graph::colour_of(node.whole.busy), limits ? 3 : 0.7, label.empty() ? -3 : -10, html_text(node.kind),
      squeeze, html_text(label), label.empty() ? 12 : 18, 100 * node.whole.busy);
}

}  // namespace

std::string graph_picture(const graph::Profile& profile, const std::string& bottleneck) {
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

}  // namespace flowtrain
