#include <fmt/core.h>

#include <cmath>
#include <fstream>

#include "nodes/common/text/wording.h"
#include "nodes/profile/page.h"
#include "nodes/scoring/scores.h"
#include "nodes/store/report_json.h"

namespace flowtrain {
namespace {

constexpr double plot_left = 56;
constexpr double plot_top = 10;
constexpr double plot_width = 350;
constexpr double plot_height = 170;

struct Point {
  double step = 0;
  double value = 0;
};

/// Keeps an even choice of its points, and the last.
class Curve {
 public:
  void add(Point point) {
    if (!points_.empty() && (count_ - 1) % stride_ != 0) points_.pop_back();
    points_.push_back(point);
    if (count_++ != 1000 * stride_) return;
    size_t index = 0;
    std::erase_if(points_, [&](const Point&) { return index++ % 2 == 1; });
    stride_ *= 2;
  }

  const std::vector<Point>& points() const { return points_; }

 private:
  std::vector<Point> points_;
  uint64_t count_ = 0;
  uint64_t stride_ = 1;
};

/// The curves of one metric, by "train" or by a held-out set's name.
using Curves = std::map<std::string, Curve>;

struct Chart {
  std::string key;  ///< Its name in metrics.jsonl.
  std::string title;
  Curves curves;
};

std::vector<Chart> read_charts(const Path& metrics) {
  std::vector<Chart> charts;
  charts.reserve(Metric::names.size() + 3);
  for (const std::string_view name : Metric::names) charts.push_back({std::string(name), std::string(name)});
  charts.insert(charts.end(),
                {{"rate", "learning rate"}, {"tokens_per_s", "tokens a second"}, {"gradient_norm", "gradient norm"}});
  std::ifstream file(metrics);
  for (std::string line; std::getline(file, line);) {
    ReportJson json = ReportJson::parse(line, nullptr, false);
    if (!json.is_object() || !json["step"].is_number() || !json["event"].is_string()) continue;
    const std::string set = json["set"].is_string() ? "." + json["set"].get<std::string>() : "";
    for (Chart& chart : charts) {
      if (json[chart.key].is_number())
        chart.curves[json["event"].get<std::string>() + set].add({json["step"], json[chart.key]});
    }
  }
  std::erase_if(charts, [](const Chart& chart) { return chart.curves.empty(); });
  return charts;
}

/// Returns 1, 2 or 5 times a power of ten, which divides the range into a few parts.
double tick_for(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 3)));
  return power * (range / 3 >= 5 * power ? 5 : range / 3 >= 2 * power ? 2 : 1);
}

std::string short_number(double value) {
  if (value >= 1e6 && value < 1e9) return fmt::format("{:.4g}M", value / 1e6);
  return value >= 1e4 && value < 1e6 ? fmt::format("{:.4g}k", value / 1e3) : fmt::format("{:.4g}", value);
}

/// `colours` numbers the curves' names, so that a set has one colour in all charts.
std::string chart_picture(const Chart& chart, double last_step, std::map<std::string, size_t>& colours) {
  double least = INFINITY;
  double most = 0;
  for (const auto& [name, curve] : chart.curves) {
    for (const Point& point : curve.points()) {
      least = std::min(least, point.value);
      most = std::max(most, point.value);
    }
  }
  // An axis from zero keeps a steady speed or rate from looking wild.
  if (chart.key == "rate" || chart.key == "tokens_per_s") least = 0;
  const double tick = tick_for(std::max({most - least, most / 100, 1e-12}));
  least = std::floor(least / tick) * tick;
  const int ticks = static_cast<int>((most - least) / tick) + 1;
  const auto x = [&](double step) { return plot_left + plot_width * step / last_step; };
  const auto y = [&](double value) { return plot_top + plot_height * (1 - (value - least) / tick / ticks); };

  std::string parts;
  for (int index = 0; index <= ticks; ++index) {
    const double value = least + index * tick;
    parts +=
        fmt::format(R"(<path d="M{} {:.1f}h{}" stroke="#e3e5e8"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                    plot_left, y(value), plot_width, plot_left - 6, y(value) + 4, short_number(value));
  }
  for (int64_t step = 0; static_cast<double>(step) <= last_step; step += std::llround(tick_for(last_step))) {
    parts += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(static_cast<double>(step)),
                         plot_top + plot_height + 18, step == 0 ? "step 0" : short_number(static_cast<double>(step)));
  }
  constexpr std::array palette{"#2a6fb0", "#c26a00", "#2e8b57", "#8a52b5", "#7a6a1f", "#11808a"};
  double bottom = plot_top + plot_height + 22;
  for (const auto& [name, curve] : chart.curves) {
    const char* colour = palette.at(colours.try_emplace(name, colours.size()).first->second % palette.size());
    std::string line;
    for (const Point& point : curve.points()) {
      line += fmt::format("{:.1f},{:.1f} ", x(point.step), y(point.value));
      if (curve.points().size() > 40) continue;
      parts +=
          fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x(point.step), y(point.value), colour);
    }
    bottom += 16;
    parts += fmt::format(
        R"(<polyline points="{0}" fill="none" stroke="{1}" stroke-width="1.5"/><text x="{2}" y="{3}" fill="{1}">{4}</text>)"
        "\n",
        line, colour, plot_left, bottom, html_text(name));
  }
  return fmt::format(
      "<figure><figcaption>{2}</figcaption><svg viewBox=\"0 0 {0} {1}\" width=\"{0}\" role=\"img\" "
      "aria-label=\"The {2} at each step\">\n{3}</svg></figure>\n",
      plot_left + plot_width + 20, bottom + 6, chart.title, parts);
}

}  // namespace

std::string curve_pictures(const Path& metrics) {
  const std::vector<Chart> charts = read_charts(metrics);
  double last_step = 4;
  for (const Chart& chart : charts) {
    for (const auto& [name, curve] : chart.curves) last_step = std::max(last_step, curve.points().back().step);
  }
  std::map<std::string, size_t> colours{{"train", 0}};
  std::string html;
  for (const Chart& chart : charts) html += chart_picture(chart, last_step, colours);
  return html;
}

}  // namespace flowtrain
