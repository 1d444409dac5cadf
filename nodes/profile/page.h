#pragma once

// A run's profile is drawn here as an HTML page, with pictures of its graph and its losses.

#include "nodes/corpus/blocks.h"
#include "nodes/profile/run_profile.h"

namespace flowtrain {

/// One HTML page that needs no other file and no script: the verdict, the graph, the losses that `metrics` holds, and
/// the accounts.
std::string to_html(const std::string& title, const RunProfile& profile, const Path& metrics,
                    const std::map<std::string, Account>& accounts);

/// Escapes `text`, so that it is safe inside an element and inside an attribute's quotes.
std::string html_text(std::string_view text);
/// Draws the graph as an SVG element. The nodes go from left to right, with a row for each source.
std::string graph_picture(const graph::Profile& profile, const std::string& bottleneck);
/// Draws the losses in the file `metrics` as an SVG element. Returns an empty string if the file has no losses.
std::string loss_picture(const Path& metrics);

}  // namespace flowtrain
