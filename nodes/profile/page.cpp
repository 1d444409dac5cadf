#include "nodes/profile/page.h"

#include "nodes/common/text/terminal.h"

#include <fmt/core.h>

#include "graph/drawing.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/profile/verdict.h"

namespace flowtrain {
namespace {

constexpr const char* style = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2024; background: #fff; margin: 2em auto; padding: 0 1.5em; max-width: 1500px }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 2em }
.well, .notice, .failure { white-space: pre-line; border-left: 4px solid; padding: .7em 1em }
.well { border-color: #2e8b57; background: #f1f8f3 } .notice { border-color: #b8860b; background: #fdf9ec }
.failure { border-color: #d1452b; background: #fdf3f0 }
figure { display: inline-block; vertical-align: top; margin: 0 1em 1em 0 } figcaption { font-weight: 600 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f6f7f8; padding: .7em 1em }
.note { color: #60666d } svg { max-width: 100%; height: auto; font-size: 12px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em 1em .25em 0; border-bottom: 1px solid #e3e5e8; text-align: left; vertical-align: top }
.example { white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: plaintext; margin: 0 0 .5em; max-height: 9em; overflow: auto }
)";

using Row = std::vector<std::string>;

/// The first row is the head.
std::string table(const std::vector<Row>& rows) {
  std::string html = "<table>\n";
  for (const Row& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", html_text(cell));
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

/// Says how the run ended, in a paragraph whose colour is red only for a failure.
std::string outcome_paragraph(const Report& report) {
  const bool failed = report.status == "failed";
  const bool finished = report.status == "finished";
  std::string text = failed ? "The run failed" : finished ? "The run finished" : "The run was interrupted";
  if (report.run != nullptr) {
    const Progress& progress = report.run->progress;
    text += fmt::format(" after {}, {} and {}", counted(progress.steps, "step"), counted(progress.tokens, "token"),
                        format_duration(progress.seconds));
  }
  text += failed ? ".\n" + escape_controls(report.error) : finished ? "." : ". The same command resumes it.";
  uint64_t records = 0;
  for (const auto& [path, count] : report.files) records += count;
  if (!report.files.empty())
    text += fmt::format(" It wrote {} to {}.", counted(records, "record"), counted(report.files.size(), "file"));
  return fmt::format("<p class=\"{}\">{}</p>\n", failed ? "failure" : finished ? "well" : "notice", html_text(text));
}

/// Shows the best checkpoint's scores, with a column for each metric that any set has.
std::string scores_section(const Report& report) {
  if (report.run == nullptr) return "";
  std::vector<Row> rows{{"Set"}};
  for (const auto& [role, scores] : {std::pair("valid.", &report.run->best_scores), std::pair("test.", &report.test)}) {
    for (const auto& [name, score] : *scores) {
      rows.push_back({role + name});
      for (const auto& [metric, value] : score.figures()) {
        const size_t column = std::ranges::find(rows.front(), metric) - rows.front().begin();
        if (column == rows.front().size()) rows.front().emplace_back(metric);
        rows.back().resize(rows.front().size());
        rows.back()[column] = fmt::format("{:.5g}", value);
      }
    }
  }
  if (rows.size() == 1) return "";
  for (Row& row : rows) row.resize(rows.front().size());
  const int64_t step = report.run->best_step > 0 ? report.run->best_step : report.run->progress.steps;
  return fmt::format("<h2>Best scores, at step {}</h2>\n{}", grouped(step), table(rows));
}

std::string devices_table(const std::vector<DeviceProfile>& devices) {
  const auto shares = [](const auto& named, size_t most) {
    std::vector<std::string> parts;
    for (size_t i = 0; i < std::min(most, named.size()); ++i)
      parts.push_back(named[i].first + " " + percent(named[i].second));
    return listed(parts);
  };
  std::vector<Row> rows{{"Device", "GFLOP/s", "Peak memory", "Free", "Time", "Heaviest ops"}};
  for (const DeviceProfile& device : devices) {
    rows.push_back({device.name, fmt::format("{:.1f}", device.flops_per_s / 1e9),
                    graph::format_bytes(device.peak_bytes), graph::format_bytes(device.free_bytes),
                    shares(device.phases, SIZE_MAX), shares(device.ops, 4)});
  }
  return table(rows);
}

std::string accounts_table(const std::map<std::string, Account>& accounts) {
  std::vector<Row> rows{{"Dataset", "Read", "Kept", "Dropped"}};
  for (const auto& [name, account] : accounts) {
    rows.push_back({name, grouped(account.read) + (account.whole ? "" : " so far"), grouped(account.kept()),
                    account.dropped.empty() ? "none" : list_drops(account)});
  }
  return table(rows);
}

/// Shows what each of the account's reasons leaves, in the order in which it has them, with their examples.
std::string funnel_table(const std::string& name, const Account& account) {
  if (account.dropped.empty()) return "";
  std::string html = fmt::format(
      "<details open><summary>What {} "
      "loses</summary>\n<table>\n<tr><th>Reason</th><th>Dropped</th><th>Left</th><th></th><th>Examples</th></tr>\n",
      html_text(name));
  uint64_t remaining = account.read;
  for (const Account::Dropped& step : account.dropped) {
    remaining -= step.records;
    html +=
        fmt::format(R"(<tr><td>{}</td><td>{}</td><td>{}</td><td><meter value="{}" max="{}"></meter></td><td>)",
                    html_text(step.reason.name), grouped(step.records), grouped(remaining), remaining, account.read);
    for (const Account::Example& example : step.first_examples()) {
      html += fmt::format(R"(<p class="example"><span class="note">{}{}</span>{}</p>)", html_text(example.rule),
                          example.rule.empty() ? "" : ": ", html_text(escape_controls(example.text)));
    }
    html += "</td></tr>\n";
  }
  return html + "</table></details>\n";
}

/// Shows the funnels of the first datasets, since a mix may have thousands.
std::string funnel_tables(const std::map<std::string, Account>& accounts) {
  constexpr size_t most_bytes = 1 << 20;
  std::string html;
  for (const auto& [name, account] : accounts) {
    if (html.size() > most_bytes) return html + "<p class=\"note\">flowtrain check shows the other datasets.</p>\n";
    html += funnel_table(name, account);
  }
  return html;
}

std::string nodes_table(const graph::Profile& profile) {
  std::vector<Row> rows{{"Node", "Workers", "Items", "Bytes", "Busy", "Starved", "Blocked", "Busy after the start-up"}};
  for (const graph::NodeProfile& node : profile.nodes) {
    rows.push_back({node.name, std::to_string(node.workers), grouped(node.items), graph::format_bytes(node.bytes),
                    percent(node.whole.busy), percent(node.whole.starved), percent(node.whole.blocked),
                    percent(node.steady.busy)});
  }
  return table(rows);
}

}  // namespace

std::string html_text(std::string_view text) {
  std::string safe;
  for (const char letter : repair_utf8(std::string(text))) {
    safe += std::string_view("&<>\"'").find(letter) == std::string_view::npos ? std::string(1, letter)
                                                                              : fmt::format("&#{};", int{letter});
  }
  return safe;
}

std::string to_html(const std::string& title, const RunProfile& profile, const Path& metrics, const Report& report) {
  const Verdict verdict = judge(profile);
  size_t left_out = 0;
  const graph::Profile shown = graph::busiest_of(profile.graph, left_out);
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" "
      "content=\"width=device-width\">\n"
      "<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n",
      html_text(title), style);
  html += outcome_paragraph(report) + scores_section(report);
  if (const std::string curves = curve_pictures(metrics); !curves.empty()) html += "<h2>Curves</h2>\n" + curves;
  if (!report.samples.empty())
    html += "<h2>Latest samples</h2>\n<pre>" + html_text(escape_controls(report.samples)) + "</pre>\n";
  // Some node is always the busiest. That calls for notice only where it keeps a model waiting.
  const bool starves = verdict.conclusive && !profile.devices.empty() && !verdict.bottleneck.starts_with("train");
  html += fmt::format(
      "<h2>Speed</h2>\n<p class=\"{}\">{}</p>\n<p class=\"note\">The bluer a node, the more of {} it was busy. An edge "
      "has its rate, and how full its buffer was. A box of several nodes shows its busiest.</p>\n{}",
      starves ? "notice" : "well", html_text(describe(verdict, profile.graph)), format_duration(profile.graph.seconds),
      graph_picture(profile.graph, verdict.conclusive ? verdict.bottleneck : ""));
  if (!profile.devices.empty()) html += "<h2>Devices</h2>\n" + devices_table(profile.devices);
  return html + "<h2>Data</h2>\n" + accounts_table(report.data) + funnel_tables(report.data) + "<h2>Nodes</h2>\n" +
         nodes_table(shown) +
         (left_out == 0
              ? ""
              : fmt::format("<p class=\"note\">profile.json also has {} less busy nodes of these kinds.</p>\n",
                            grouped(left_out))) +
         "</html>\n";
}

}  // namespace flowtrain
