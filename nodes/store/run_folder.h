#pragma once

// The names of a run's output files are defined here.

#include <optional>

#include "nodes/common/io/file_system.h"

namespace flowtrain {

/// A run's output folder, locked against other runs for as long as this lives. It may hold the user's files as well,
/// and leaves those alone.
class RunFolder {
 public:
  /// Makes the folder if need be. Throws if another process has it. `file_system` must outlive it.
  RunFolder(FileSystem& file_system, Path path);

  /// Moves what an earlier run wrote into a new subfolder, and gives that. None if there was nothing to move.
  std::optional<Path> move_run_aside();
  /// Writes job.toml, or job.resolved.toml where the first is the user's own.
  void write_job(const std::string& toml);
  /// Writes a learned vocabulary's tokenizer.json, into a folder that is named by the vocabulary's `key`.
  void write_tokenizer(const std::string& key, const std::string& json);
  /// Copies the log to the folder from now on, or warns that it cannot.
  void open_log() const;
  /// Writes report.json. If the disk has no room for it, removes the profile and any older report, and tries again.
  void write_report(const std::string& json) const;

  /// For a job file that a run wrote, and that lies in a run's folder other than `output`: that folder, as it has been
  /// copied or moved. None for any other file, or if `output` has been edited since.
  static std::optional<Path> moved_to(const Path& job_file, const Path& output);

  Path checkpoints() const { return path_ / "checkpoints"; }
  /// All that a run with `[pipe]` has of checkpoints.
  Path pipe_state() const { return checkpoints() / "pipe.json"; }
  /// All that a run with `[write]` has of checkpoints.
  Path write_state() const { return checkpoints() / "write.json"; }
  /// What the model of a `[translate]` or a `[score]` has given so far.
  Path model_results() const { return checkpoints() / ".results"; }
  Path log() const { return path_ / "train.log"; }
  Path metrics() const { return path_ / "metrics.jsonl"; }
  Path tensorboard() const { return path_ / "tensorboard"; }
  Path report() const { return path_ / "report.json"; }
  Path profile() const { return path_ / profile_name; }
  Path live_profile() const { return path_ / live_profile_name; }
  Path page() const { return path_ / "profile.html"; }
  /// Removes what tells how the last start ended.
  void remove_reports() const;

  static constexpr const char* profile_name = "profile.json";
  static constexpr const char* live_profile_name = ".profile.live.json";

 private:
  Path job() const;

  FileSystem& file_system_;
  Path path_;
  std::optional<File> lock_;
};

}  // namespace flowtrain
