#include "nodes/store/report.h"

#include <fmt/format.h>

#include "nodes/common/io/checksum.h"

#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"
#include "nodes/store/report_json.h"

namespace flowtrain {
namespace {

constexpr int format_version = 1;

double ratio(double amount, double seconds) { return seconds > 0 ? amount / seconds : 0; }

}  // namespace

std::string text_of(const ReportJson& json) {
  return json.dump(2, ' ', false, ReportJson::error_handler_t::replace) + "\n";
}

ReportJson json_of(const Scores& scores) {
  ReportJson json = ReportJson::object();
  for (const auto& [name, score] : scores) {
    for (const auto& [figure, value] : score.figures()) json[name][std::string(figure)] = value;
  }
  return json;
}

ReportJson json_of(const Account& account) {
  ReportJson json = {{"read", account.read}, {"kept", account.kept()}, {"dropped", ReportJson::object()}};
  for (const Account::Dropped& each : account.dropped) json["dropped"][std::string(each.reason.name)] = each.records;
  if (!account.whole) json["partial"] = true;
  return json;
}

ReportJson json_of(const std::vector<StageReport>& stages) {
  ReportJson json = ReportJson::array();
  for (const StageReport& stage : stages) {
    ReportJson& entry = json.emplace_back(ReportJson{{"name", stage.name}});
    if (stage.steps) entry["steps"] = *stage.steps;
    if (stage.tokens) entry["tokens"] = *stage.tokens;
    for (const StageReport::Part& part : stage.data) {
      entry["data"][part.dataset]["share_of_tokens"] = part.share_of_tokens;
      if (part.epochs) entry["data"][part.dataset]["epochs"] = *part.epochs;
    }
  }
  return json;
}

std::string describe(const std::vector<StageReport>& stages) {
  std::string text;
  for (const StageReport& stage : stages) {
    text += "stage " + stage.name + ":";
    if (stage.steps && stage.tokens)
      text += fmt::format(" {} in {}", counted(*stage.tokens, "token"), counted(*stage.steps, "step"));
    for (const StageReport::Part& part : stage.data) {
      text += fmt::format("\n  data.{}: {:.3g}% of the tokens", part.dataset, 100 * part.share_of_tokens);
      if (part.epochs) text += fmt::format(", {:.4g} epochs", *part.epochs);
    }
    text += '\n';
  }
  return text;
}

std::string to_json(const Report& report) {
  ReportJson json = {{"format", format_version}, {"status", report.status}};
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
  for (const auto& [path, records] : report.files) json["files"].push_back({{"path", path}, {"records", records}});
  if (report.cut > 0) json["cut"] = report.cut;
  json["data"] = ReportJson::object();
  for (const auto& [name, account] : report.data) json["data"][name] = json_of(account);
  json["dropped_later"] = ReportJson::object();
  for (const auto& [reason, count] : report.dropped_later) {
    if (count > 0) json["dropped_later"][reason] = count;
  }
  if (run != nullptr) {
    if (run->too_long_tokens > 0) json["too_long_tokens"] = run->too_long_tokens;
    if (!report.stages.empty()) json["stages"] = json_of(report.stages);
    json["skipped_steps"] = run->skipped_steps;
    json["best_step"] = run->best_step != 0 ? run->best_step : run->progress.steps;
    json["valid"] = json_of(run->best_scores);
    json["test"] = json_of(report.test);
    if (!report.bleu_tokenizers.empty()) json["tokenize"] = report.bleu_tokenizers;
  }
  return text_of(json);
}

namespace {

/// Empty if it cannot be read. The run then writes it anew.
ReportJson read_report(const Path& path) try {
  if (!std::filesystem::is_regular_file(path)) return ReportJson::object();
  const ReportJson json = ReportJson::parse(limits::read_json_text(path, limits::settings_bytes), nullptr, false);
  return json.is_object() ? json : ReportJson::object();
} catch (const std::runtime_error&) {
  return ReportJson::object();
}

}  // namespace

bool reports_finish(const Path& path, int64_t step) {
  ReportJson json = read_report(path);
  return json["status"] == "finished" && json["steps"] == step;
}

bool reports_divergence(const Path& path) {
  const ReportJson error = read_report(path)["error"];
  return error.is_string() && error.get<std::string>().find("not finite") != std::string::npos;
}

}  // namespace flowtrain
