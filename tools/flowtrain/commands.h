#pragma once

// Each command has one function, which returns the exit status or throws. Those of the commands that use a saved model
// are in use.h.

#include <unistd.h>

#include "nodes/common/text/terminal.h"
#include "nodes/job/opustrainer/to_job.h"
#include "nodes/job/settings/setting.h"

namespace flowtrain {

/// `run`, `graph` and `check` take a job or a plan. `redo` names the steps of a plan to begin anew.
int run_command(const JobSource& given, bool restart, const std::vector<std::string>& redo);
/// Prints the job's graph, with the figures of the profile.json at `profile` unless that path is empty.
int graph_command(const JobSource& given, bool dot, const Path& profile);
/// Writes the job's records to standard output, and a report to `report` unless that path is empty.
int feed_command(const JobSource& source, const Path& report);
/// Hardware that need not be here. With neither field set, there is none.
struct PlannedHardware {
  int devices = 0;
  std::string memory;  ///< Each GPU's, as a size.
};
int check_command(const JobSource& given, bool json, const PlannedHardware& hardware);
int profile_command(const JobSource& source, const std::string& duration, bool input_only, bool json);
/// The kinds of work for which `init` has a sample.
std::vector<std::string> sample_kinds();
int init_command(const Path& folder, const std::string& kind);
int doctor_command();

struct OpusTrainerArguments {
  opustrainer::Flags flags;
  std::string state;
  bool do_not_resume = false;
  std::string log_level = "INFO";
  std::string log_file;
  std::vector<std::string> sets;
  bool print_job = false;
};

int opustrainer_command(const OpusTrainerArguments& given);

/// Writes a command's result to standard output, and throws if it cannot. Control characters are escaped, since names
/// may be part of the result.
inline void print(std::string_view text) { File::standard_output().write(escape_controls(text)); }

/// Writes records or a model's outputs to standard output, and throws if it cannot. Control characters are escaped only
/// for a terminal.
inline void print_text(std::string_view text) {
  static const bool terminal = isatty(STDOUT_FILENO) == 1;
  if (terminal) return print(text);
  File::standard_output().write(text);
}

}  // namespace flowtrain
