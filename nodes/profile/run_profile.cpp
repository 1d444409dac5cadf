#include "nodes/profile/run_profile.h"

#include <fmt/core.h>

#include <numeric>

#include "graph/drawing.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"
#include "nodes/common/version.h"
#include "nodes/profile/verdict.h"
#include "nodes/store/report_json.h"

namespace flowtrain {
namespace {

constexpr int format_version = 1;

using NamedShares = std::vector<std::pair<std::string, double>>;

double ratio(double amount, double seconds) { return seconds > 0 ? amount / seconds : 0; }

ReportJson json_of(const graph::Shares& shares) {
  return {{"busy", shares.busy}, {"starved", shares.starved}, {"blocked", shares.blocked}};
}

ReportJson json_of(const NamedShares& shares) {
  ReportJson json = ReportJson::object();
  for (const auto& [name, share] : shares) json[name] = share;
  return json;
}

ReportJson json_of(const graph::Profile& profile, const Verdict& verdict) {
  ReportJson json = {{"seconds", profile.seconds},
                     {"bottleneck", verdict.bottleneck},
                     {"advice", verdict.advice},
                     {"conclusive", verdict.conclusive},
                     {"gain", verdict.gain ? ReportJson(*verdict.gain) : ReportJson()},
                     {"next", verdict.next},
                     {"startup_seconds", profile.startup_seconds},
                     {"startup_bottleneck", verdict.at_startup},
                     {"threads", profile.threads},
                     {"cores", profile.cores},
                     {"used_cores", profile.used_cores},
                     {"free_cores", profile.free_cores ? ReportJson(*profile.free_cores) : ReportJson()}};
  for (const graph::NodeProfile& node : profile.nodes) {
    const auto items = static_cast<double>(node.items);
    ReportJson entry{{"name", node.name},
                     {"kind", node.kind},
                     {"workers", node.workers},
                     {"own_thread", node.own_thread},
                     {"sets_pace", node.sets_pace},
                     {"items", node.items},
                     {"bytes", node.bytes},
                     {"items_per_s", ratio(items, profile.seconds)},
                     {"capacity_per_s", ratio(items, node.whole.busy * profile.seconds)}};
    entry.update(json_of(node.whole));
    entry.update({{"steady", json_of(node.steady)},
                  {"buffer_bytes", node.buffer_bytes},
                  {"buffer_peak_bytes", node.buffer_peak_bytes}});
    json["nodes"].push_back(entry);
  }
  for (const auto& [from, to, bytes, fill] : profile.edges)
    json["edges"].push_back({{"from", from}, {"to", to}, {"bytes", bytes}, {"fill", fill}});
  return json;
}

/// Throws unless it is a number in a sane range.
double amount_of(const ReportJson& json) {
  const double value = json;
  if (value >= -1e-6 && value <= 1e19) return std::max(value, 0.0);
  throw std::runtime_error(json.dump() + " is out of range");
}

graph::Shares shares_of(const ReportJson& json) {
  return {amount_of(json.at("busy")), amount_of(json.value("starved", ReportJson(0))),
          amount_of(json.value("blocked", ReportJson(0)))};
}

NamedShares named_shares_of(const ReportJson& json) {
  NamedShares shares;
  for (const auto& [name, share] : json.items()) shares.emplace_back(name, amount_of(share));
  return shares;
}

/// The first profiles have no steady state, cores or edges.
graph::Profile graph_of(const ReportJson& json) {
  graph::Profile profile{amount_of(json.at("seconds")), json.value("startup_seconds", 0.0), json.value("threads", 1),
                         json.value("cores", 1), json.value("used_cores", 0.0)};
  if (!json.value("free_cores", ReportJson()).is_null()) profile.free_cores = amount_of(json["free_cores"]);
  for (const ReportJson& node : json.at("nodes")) {
    const std::string name = node.at("name");
    profile.nodes.push_back({name, name.substr(0, name.find(':')), node.value("workers", 1),
                             node.value("own_thread", true), node.value("sets_pace", false),
                             node.value("items", uint64_t{0}), node.value("bytes", uint64_t{0}), shares_of(node),
                             shares_of(node.value("steady", node)), node.value("buffer_bytes", uint64_t{0}),
                             node.value("buffer_peak_bytes", uint64_t{0})});
  }
  if (profile.nodes.empty()) throw std::runtime_error("it has no nodes");
  for (const ReportJson& edge : json.value("edges", ReportJson::array()))
    profile.edges.push_back({edge.at("from"), edge.at("to"), edge.at("bytes"), amount_of(edge.at("fill"))});
  return profile;
}

std::string describe(const NamedShares& shares, size_t most) {
  std::vector<std::string> parts;
  for (const auto& [name, share] : shares) {
    if (parts.size() < most) parts.push_back(fmt::format("{} {:.1f}%", name, 100 * share));
  }
  return listed(parts);
}

std::string describe(const DeviceProfile& device) {
  const bool large = device.flops_per_s >= 1e12;
  std::string text = fmt::format("{}: {:.1f} {}FLOP/s; {} of memory at its peak, and {} free\n", device.name,
                                 device.flops_per_s / (large ? 1e12 : 1e9), large ? 'T' : 'G',
                                 graph::format_bytes(device.peak_bytes), graph::format_bytes(device.free_bytes));
  if (device.ops.empty()) return text;
  return text + fmt::format("  time: {}\n  heaviest: {}\n", describe(device.phases, SIZE_MAX), describe(device.ops, 4));
}

}  // namespace

void RunProfile::add_devices(const std::vector<gpu::DeviceLoad>& loads) {
  for (const graph::NodeProfile& node : graph.nodes) {
    if (node.kind != "train" || devices.size() == loads.size()) continue;
    const gpu::DeviceLoad& load = loads[devices.size()];
    const double training = node.steady.busy + node.steady.starved;
    DeviceProfile& device = devices.emplace_back(DeviceProfile{node.name,
                                                               {{"input", node.steady.starved}},
                                                               {},
                                                               ratio(load.flops, training * graph.steady_seconds()),
                                                               load.peak_bytes,
                                                               load.free_bytes});
    const double timed = std::accumulate(load.phases.begin(), load.phases.end(), 0.0);
    if (timed == 0) continue;
    for (size_t phase = 0; phase < load.phases.size(); ++phase)
      device.phases.emplace_back(gpu::phase_names.at(phase), node.steady.busy * load.phases.at(phase) / timed);
    for (const auto& [op, seconds] : load.ops) device.ops.emplace_back(op, seconds / timed);
    std::ranges::stable_sort(device.ops, std::greater(), &NamedShares::value_type::second);
  }
}

std::string to_json(const RunProfile& profile) {
  ReportJson json = {{"format", format_version}};
  if (!profile.job.empty()) json["job"] = profile.job;
  if (profile.live) json["live"] = true;
  json.update(json_of(profile.graph, judge(profile)));
  for (const DeviceProfile& device : profile.devices) {
    json["devices"].push_back({{"name", device.name},
                               {"time", json_of(device.phases)},
                               {"ops", json_of(device.ops)},
                               {"flops_per_s", device.flops_per_s},
                               {"peak_bytes", device.peak_bytes},
                               {"free_bytes", device.free_bytes}});
  }
  for (const auto& [name, figure] : profile.figures) json[name] = figure;
  if (profile.prepare) json["prepare"] = json_of(*profile.prepare, judge({*profile.prepare}));
  return text_of(json);
}

std::string describe(const RunProfile& profile) {
  std::string text = graph::to_table(profile.graph) + "\n";
  for (const DeviceProfile& device : profile.devices) text += describe(device);
  return text + describe(judge(profile), profile.graph);
}

RunProfile read_profile(const Path& path) {
  try {
    const ReportJson json = ReportJson::parse(limits::read_json_text(path, limits::state_bytes));
    if (json.value("format", format_version) > format_version) throw LaterFormat(json["format"].dump(), format_version);
    RunProfile profile{.graph = graph_of(json), .job = json.value("job", ""), .live = json.value("live", false)};
    if (json.contains("prepare")) profile.prepare = graph_of(json["prepare"]);
    for (const ReportJson& device : json.value("devices", ReportJson::array())) {
      profile.devices.push_back({device.at("name"), named_shares_of(device.at("time")),
                                 named_shares_of(device.at("ops")), device.at("flops_per_s"), device.at("peak_bytes"),
                                 device.at("free_bytes")});
    }
    return profile;
  } catch (const LaterFormat& error) {
    throw UsageError(fmt::format("{} {}", path.string(), error.what()));
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("{} is not a profile: {}\n  Name the profile.json of a run's output folder.",
                                 path.string(), error.what()));
  }
}

}  // namespace flowtrain
