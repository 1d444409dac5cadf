#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "nodes/commands/feed/feed_sink.h"
#include "nodes/store/report.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {

int feed_command(const JobSource& source, const Path& report) {
  const Job job = load_job(source);
  // Opened first, so that a path that cannot be written shows at once, and an earlier report does not outlive a kill.
  std::optional<File> report_file;
  if (!report.empty()) report_file.emplace(report, File::Mode::replace);
  const auto write_report = [&](const Report& made) {
    if (report_file) report_file->write(to_json(made));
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
  FeedSink sink(write);
  const bool finished = LifeCycle(job, sink, {.on_report = write_report}).run()->status == "finished";
  return finished ? 0 : 128 + SIGPIPE;
}

}  // namespace flowtrain
