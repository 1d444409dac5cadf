#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "nodes/commands/feed/feeder.h"
#include "nodes/store/report.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int feed_command(const JobSource& source, const Path& report) {
  const Job job = load_job(source);
  // Opened first, so that a path that cannot be written shows at once, and an earlier report does not outlive a kill.
  std::optional<File> report_file;
  if (!report.empty()) report_file.emplace(report, File::Mode::replace);
  Workspace workspace = temporary_workspace(job);
  std::optional<Feeder> feeder;
  const auto write_report = [&](const std::string& status, const std::string& error) {
    if (!report_file) return;
    report_file->write(
        to_json(Report{.status = status,
                       .error = error,
                       .data = accounts_by_name(job, feeder ? feeder->accounts() : std::vector<Account>()),
                       .dropped_later = {{"bad_alignment", feeder ? feeder->bad_alignments() : 0}}}));
  };

  // If it is a pipe, a larger one wakes its reader less often.
  ::fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 1 << 20);
  const auto write = [&](const Feeder::Lines& lines) {
    try {
      print_text(lines.text);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::broken_pipe) throw;
      return false;
    }
    return true;
  };
  bool finished = false;
  try {
    finished = feeder.emplace(job, workspace, Feeder::Options{}).run(write);
  } catch (const std::exception& error) {
    write_report("failed", error.what());
    throw;
  }
  write_report(finished ? "finished" : "interrupted", "");
  return finished ? 0 : 128 + SIGPIPE;
}

}  // namespace flowtrain
