#include "nodes/training/report.h"

#include <fmt/core.h>

#include "nodes/common/checksum.h"
#include "nodes/common/errors.h"
#include "nodes/training/report_json.h"

namespace flowtrain {
namespace {

constexpr int format_version = 1;

double ratio(double amount, double seconds) { return seconds > 0 ? amount / seconds : 0; }

Json json_of_profile(const graph::Profile& profile) {
  const Verdict verdict = judge(profile);
  Json json = {{"seconds", profile.seconds}, {"bottleneck", verdict.bottleneck}, {"advice", verdict.advice}};
  for (const graph::NodeProfile& node : profile.nodes) {
    const auto items = static_cast<double>(node.items);
    json["nodes"].push_back({{"name", node.name},
                             {"kind", node.kind},
                             {"workers", node.workers},
                             {"items", node.items},
                             {"bytes", node.bytes},
                             {"items_per_s", ratio(items, profile.seconds)},
                             {"capacity_per_s", ratio(items, node.busy * profile.seconds)},
                             {"busy", node.busy},
                             {"starved", node.starved},
                             {"blocked", node.blocked},
                             {"buffer_bytes", node.buffer_bytes},
                             {"buffer_peak_bytes", node.buffer_peak_bytes}});
  }
  return json;
}

const char* advice_for(const std::string& kind) {
  static const std::map<std::string, const char*> advice{
      {"read", "The disk sets the pace. Move the files to a faster one, or compress them."},
      {"decompress", "One thread decompresses each file. Split it into shards, or compress it with zstd."},
      {"parse", "Raise node.parse.workers, and resources.threads with it."},
      {"filter", "Raise node.filter.workers, and resources.threads with it."},
      {"dedup", "Remove the duplicates once with `flowtrain feed`, and set dedup = false."},
      {"shuffle", "Put resources.scratch on a faster disk, or raise resources.memory until none is needed."},
      {"mix", "Mix fewer datasets at once, by listing the files of several in one."},
      {"modify", "Raise node.modify.workers, and resources.threads with it."},
      {"tokenize", "Raise node.tokenize.workers, and resources.threads with it."},
      {"batch", "Lower batch.pool, so that there is less to sort."},
      {"train",
       "The model sets the pace, as it should. A faster device, a smaller model or larger batches would help."},
      {"validate", "Validate less often with validate.every, or on smaller sets."},
      {"checkpoint", "Save less often with checkpoint.every and validate.every, or put the output on a faster disk."},
  };
  const auto found = advice.find(kind);
  return found == advice.end() ? "What reads the output sets the pace." : found->second;
}

}  // namespace

std::string text_of(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

Json json_of(const Scores& scores) {
  Json json = Json::object();
  for (const auto& [name, score] : scores) {
    for (const auto& [figure, value] : score.figures()) json[name][std::string(figure)] = value;
  }
  return json;
}

Json json_of(const Account& account) {
  Json json = {{"read", account.read}, {"kept", account.kept()}, {"dropped", Json::object()}};
  for (size_t reason = 0; reason < drop_names.size(); ++reason) {
    if (account.dropped[reason] > 0) json["dropped"][std::string(drop_names[reason])] = account.dropped[reason];
  }
  if (!account.whole) json["partial"] = true;
  return json;
}

std::string to_json(const Report& report) {
  Json json = {{"format", format_version}, {"status", report.status}};
  if (!report.reason.empty()) json["reason"] = report.reason;
  if (!report.error.empty()) json["error"] = report.error;
  const RunState* run = report.run;
  if (run != nullptr) {
    json["steps"] = run->progress.steps;
    json["epochs"] = run->progress.epochs;
    json["tokens"] = run->progress.tokens;
    json["records"] = run->progress.records;
    json["seconds"] = run->progress.seconds;
    json["tokens_per_s"] = ratio(static_cast<double>(run->progress.tokens), run->train_seconds);
    json["data_digest"] = to_hex(run->data_digest);
  }
  if (report.fed) {
    json["records"] = report.fed->records;
    json["seconds"] = report.fed->seconds;
    json["records_per_s"] = ratio(static_cast<double>(report.fed->records), report.fed->seconds);
  }
  json["data"] = Json::object();
  for (const auto& [name, account] : report.data) json["data"][name] = json_of(account);
  json["dropped_later"] = Json::object();
  for (const auto& [reason, count] : report.dropped_later) {
    if (count > 0) json["dropped_later"][reason] = count;
  }
  if (run != nullptr) {
    json["skipped_steps"] = run->skipped_steps;
    json["best_step"] = run->best_step != 0 ? run->best_step : run->progress.steps;
    json["valid"] = json_of(run->best_scores);
    json["test"] = json_of(report.test);
  }
  return text_of(json);
}

bool reports_finish(const Path& path, int64_t step) {
  if (!std::filesystem::is_regular_file(path)) return false;
  Json json = Json::parse(read_file(path), nullptr, false);
  return json.is_object() && json["status"] == "finished" && json["steps"] == step;
}

Verdict judge(const graph::Profile& profile) {
  // Back-pressure gives every node the same throughput, so the one with the least time to spare is the limit.
  const graph::NodeProfile& busiest = *std::ranges::max_element(profile.nodes, {}, &graph::NodeProfile::busy);
  return {busiest.name, advice_for(busiest.kind)};
}

std::string to_json(const graph::Profile& profile, const std::optional<graph::Profile>& prepare,
                    const std::map<std::string, double>& figures) {
  Json json = {{"format", format_version}};
  json.update(json_of_profile(profile));
  for (const auto& [name, figure] : figures) json[name] = figure;
  if (prepare) json["prepare"] = json_of_profile(*prepare);
  return text_of(json);
}

graph::Profile read_profile(const Path& path) {
  try {
    const Json json = Json::parse(read_file(path));
    graph::Profile profile{.seconds = json.at("seconds")};
    for (const Json& node : json.at("nodes"))
      profile.nodes.push_back({.name = node.at("name"), .busy = node.at("busy")});
    return profile;
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("{} is not a profile: {}\n  Name the profile.json of a run's output folder.",
                                 path.string(), error.what()));
  }
}

}  // namespace flowtrain
