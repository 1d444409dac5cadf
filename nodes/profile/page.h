#pragma once

// A run is shown here as an HTML page, with pictures of its metrics and its graph.

#include "nodes/profile/run_profile.h"
#include "nodes/store/report.h"

namespace flowtrain {

/// Returns one HTML page that needs no other file and no script. It has the run's result, the curves of the file
/// `metrics`, the verdict with the graph, and the accounts of the data.
std::string to_html(const std::string& title, const RunProfile& profile, const Path& metrics, const Report& report);

/// Escapes `text`, so that it is safe inside an element and inside an attribute's quotes.
std::string html_text(std::string_view text);
/// Draws the graph as an SVG element. The nodes go from left to right, with a row for each source. Where there are many
/// sources, the nodes of one kind share a box.
std::string graph_picture(const graph::Profile& profile, const std::string& bottleneck);
/// Draws each metric of the file `metrics` over the steps, as a figure of its own. Returns an empty string for none.
std::string curve_pictures(const Path& metrics);

}  // namespace flowtrain
