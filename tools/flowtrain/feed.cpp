#include "nodes/job/feed.h"

#include <csignal>

#include "nodes/training/report.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int feed_command(const JobSource& source, const Path& report) {
  const Job job = load_job(source);
  // Opened first, so that a path that cannot be written shows at once, and an earlier report does not outlive a kill.
  std::optional<File> report_file;
  if (!report.empty()) report_file.emplace(report, File::Mode::replace);
  Account account;
  const auto write_report = [&](const std::string& status, const std::string& error) {
    if (report_file)
      report_file->write(to_json(Report{.status = status, .error = error, .data = {{job.data.name, account}}}));
  };

  File output = File::standard_output();
  bool finished = false;
  try {
    finished = feed_job(job, output, account);
  } catch (const std::exception& error) {
    write_report("failed", error.what());
    throw;
  }
  write_report(finished ? "finished" : "interrupted", "");
  return finished ? 0 : 128 + SIGPIPE;
}

}  // namespace flowtrain
