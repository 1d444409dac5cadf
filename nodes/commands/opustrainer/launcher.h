#pragma once

// The launcher lets flowtrain stand in for opustrainer-train.

#include <mutex>

#include "nodes/common/interruption.h"
#include "nodes/job/job.h"
#include "nodes/job/opustrainer/to_job.h"
#include "nodes/pipe/state.h"

namespace flowtrain::opustrainer {

/// A start of `flowtrain opustrainer`: the translated job's `[pipe]`, with a state file in place of an output folder.
class Launcher {
 public:
  /// `sets` change the translated job, as `--set` does any. Throws UsageError.
  Launcher(const Flags& flags, std::vector<std::string> sets);

  /// The job file that does the same under `flowtrain run`.
  std::string to_toml() const;
  /// Feeds the trainer, and returns the exit status. Without `resume`, it ignores and overwrites the state file.
  int run(const Path& state_file, bool resume, Interruption& interruption);
  /// Logs the stage, and each dataset's epoch and line. Thread-safe.
  void log_position();

 private:
  Job load() const;
  PipeState read_own_state(const Path& file);
  void publish(const PipeState& state);

  Path config_;
  std::vector<std::string> sets_;
  Translation translation_;
  Job job_;
  std::mutex mutex_;
  Bookmark position_;
};

}  // namespace flowtrain::opustrainer
