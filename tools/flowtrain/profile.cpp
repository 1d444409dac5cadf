#include <fmt/core.h>

#include "graph/drawing.h"
#include "nodes/common/errors.h"
#include "nodes/common/wording.h"
#include "nodes/job/trial.h"
#include "nodes/training/report.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {
namespace {

double seconds_in(const std::string& duration) {
  try {
    const Interval interval = Interval::parse(duration);
    if (interval.unit == Interval::Unit::seconds && interval.amount > 0) return interval.amount;
  } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): it gets the same answer.
  }
  throw UsageError(fmt::format("--for {}: it must be a time, such as \"30 s\" or \"2 min\".", duration));
}

}  // namespace

int profile_command(const JobSource& source, const std::string& duration, bool input_only, bool json) {
  const double seconds = seconds_in(duration);
  if (std::filesystem::is_directory(source.file)) {
    throw UsageError(fmt::format("{} is a folder.\n  Name a job file. A run's own profile is its profile.json.",
                                 source.file.string()));
  }
  const Job job = load_job(source);
  const Trial trial = run_trial(job, {seconds, input_only});
  std::map<std::string, double> rates{{"records_per_s", static_cast<double>(trial.records) / trial.profile.seconds}};
  if (job.model) rates["tokens_per_s"] = static_cast<double>(trial.tokens) / trial.profile.seconds;
  if (trial.first_output) rates["first_batch_seconds"] = *trial.first_output;
  if (json) {
    print(to_json(trial.profile, trial.prepare, rates));
    return trial.status;
  }

  const Verdict verdict = judge(trial.profile);
  std::string summary = "no batch came in that time: the data was still being read. Try a longer --for.";
  if (trial.first_output) {
    summary = grouped(std::llround(rates["records_per_s"])) + " records/s";
    if (job.model) summary += fmt::format(", {} tokens/s", grouped(std::llround(rates["tokens_per_s"])));
    summary += fmt::format(" over {:.1f} s, of which {:.1f} s before the first batch", trial.profile.seconds,
                           *trial.first_output);
  }
  print(fmt::format("{}\n{}\nbottleneck: {}. {}\n", graph::to_table(trial.profile), summary, verdict.bottleneck,
                    verdict.advice));
  return trial.status;
}

}  // namespace flowtrain
