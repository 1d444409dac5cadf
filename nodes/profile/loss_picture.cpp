#include <fmt/core.h>

#include <cmath>
#include <fstream>

#include "nodes/common/text/wording.h"
#include "nodes/profile/page.h"
#include "nodes/store/report_json.h"

namespace flowtrain {
namespace {

constexpr double left = 50;
constexpr double top = 10;
constexpr double width = 760;
constexpr double height = 300;

struct Point {
  double step = 0;
  double loss = 0;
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

std::map<std::string, Curve> read_curves(const Path& metrics) {
  std::map<std::string, Curve> curves;
  std::ifstream file(metrics);
  for (std::string line; std::getline(file, line);) {
    ReportJson json = ReportJson::parse(line, nullptr, false);
    if (!json.is_object() || !json["loss"].is_number() || !json["step"].is_number() || !json["event"].is_string())
      continue;
    const std::string set = json["set"].is_string() ? "." + json["set"].get<std::string>() : "";
    curves[json["event"].get<std::string>() + set].add({json["step"], json["loss"]});
  }
  return curves;
}

/// 1, 2 or 5 times a power of ten, that divides the range into a few parts.
double tick_for(double range) {
  const double power = std::pow(10, std::floor(std::log10(range / 4)));
  return power * (range / 4 >= 5 * power ? 5 : range / 4 >= 2 * power ? 2 : 1);
}

}  // namespace

std::string loss_picture(const Path& metrics) {
  const std::map<std::string, Curve> curves = read_curves(metrics);
  if (curves.empty()) return {};
  Point least{0, INFINITY};
  Point most{4, 0};
  for (const auto& [name, curve] : curves) {
    for (const Point& point : curve.points()) {
      least.loss = std::min(least.loss, point.loss);
      most = {std::max(most.step, point.step), std::max(most.loss, point.loss)};
    }
  }
  const double tick = tick_for(std::max({most.loss - least.loss, most.loss / 100, 1e-6}));
  least.loss = std::floor(least.loss / tick) * tick;
  const int ticks = static_cast<int>((most.loss - least.loss) / tick) + 1;
  const auto x = [&](double step) { return left + width * step / most.step; };
  const auto y = [&](double loss) { return top + height * (1 - (loss - least.loss) / (ticks * tick)); };

  std::string parts;
  for (int index = 0; index <= ticks; ++index) {
    const double loss = least.loss + index * tick;
    parts += fmt::format(
        R"(<path d="M{} {:.1f}h{}" stroke="#e3e5e8"/><text x="{}" y="{:.1f}" text-anchor="end">{:.4g}</text>)", left,
        y(loss), width, left - 6, y(loss) + 4, loss);
  }
  for (int64_t step = 0; static_cast<double>(step) <= most.step; step += std::llround(tick_for(most.step))) {
    parts += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(static_cast<double>(step)),
                         top + height + 18, step == 0 ? "step 0" : grouped(step));
  }
  constexpr std::array colours{"#2a6fb0", "#d1452b", "#2e8b57", "#8a52b5", "#b8860b", "#11808a"};
  size_t number = 0;
  for (const auto& [name, curve] : curves) {
    const char* colour = colours.at(number++ % colours.size());
    std::string line;
    for (const Point& point : curve.points()) {
      line += fmt::format("{:.1f},{:.1f} ", x(point.step), y(point.loss));
      if (curve.points().size() <= 40)
        parts +=
            fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x(point.step), y(point.loss), colour);
    }
    parts += fmt::format(
        R"(<polyline points="{0}" fill="none" stroke="{1}" stroke-width="1.5"/><text x="{2}" y="{3}" fill="{1}">{4}</text>)"
        "\n",
        line, colour, left + width + 14, top + 18.0 * static_cast<double>(number), html_text(name));
  }
  return fmt::format(
      "<svg viewBox=\"0 0 {0} {1}\" width=\"{0}\" role=\"img\" aria-label=\"The loss at each step\">\n{2}</svg>\n",
      left + width + 190, top + std::max(height, 18.0 * static_cast<double>(number)) + 30, parts);
}

}  // namespace flowtrain
