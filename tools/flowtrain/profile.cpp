#include <fmt/core.h>

#include "nodes/commands/common/profiles.h"
#include "nodes/commands/inspect/trial.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/wording.h"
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

int show_run(const Path& folder, bool json) {
  namespace fs = std::filesystem;
  std::error_code ended;
  const fs::file_time_type written = fs::last_write_time(folder / RunFolder::live_profile_name, ended);
  const Path file = folder / (ended ? RunFolder::profile_name : RunFolder::live_profile_name);
  if (!fs::exists(file)) {
    throw UsageError(fmt::format("{} has no profile{}.", folder.string(),
                                 fs::exists(folder / "train.log")
                                     ? " yet.\n  A run has one a second after it begins to read its data"
                                     : ".\n  Name a run's output folder, or a job file"));
  }
  const RunProfile profile = read_profile(file);
  if (json) {
    print(read_file(file, limits::state_bytes));
    return 0;
  }
  std::string state = "the run's last start took " + format_duration(profile.graph.seconds);
  if (profile.live) {
    const double age = std::chrono::duration<double>(fs::file_time_type::clock::now() - written).count();
    state = fmt::format(
        "live, after {}{}", format_duration(profile.graph.seconds),
        age < 10 ? "" : fmt::format(", but that was {} ago: the run was killed, or is stopped", format_duration(age)));
  }
  print(fmt::format("{}\n\n{}", state, describe(profile)));
  return 0;
}

}  // namespace

int profile_command(const JobSource& source, const std::string& duration, bool input_only, bool json) {
  const double seconds = seconds_in(duration);
  if (std::filesystem::is_directory(source.file)) return show_run(source.file, json);
  const Job job = load_job(source);
  Trial trial = run_trial(job, {seconds, input_only});
  trial.profile.job = signature_of(job);
  const double taken = trial.profile.graph.seconds;
  std::map<std::string, double>& rates = trial.profile.figures;
  rates["records_per_s"] = static_cast<double>(trial.records) / taken;
  if (job.model) rates["tokens_per_s"] = static_cast<double>(trial.tokens) / taken;
  if (trial.first_output) rates["first_batch_seconds"] = *trial.first_output;
  if (json) {
    print(to_json(trial.profile));
    return trial.status;
  }

  std::string summary = "no batch came in that time: the data was still being read. Try a longer --for.";
  if (trial.first_output) {
    summary = grouped(std::llround(rates["records_per_s"])) + " records/s";
    if (job.model) summary += fmt::format(", {} tokens/s", grouped(std::llround(rates["tokens_per_s"])));
    summary += fmt::format(" over {:.1f} s, of which {:.1f} s before the first batch", taken, *trial.first_output);
  }
  print(describe(trial.profile) + summary + "\n");
  return trial.status;
}

}  // namespace flowtrain
