#pragma once

// A plan is a file of `[[step]]` tables, which run in order. A step is a job, a command or an export.

#include <optional>

#include "gpu/models/config.h"
#include "nodes/job/settings/setting.h"

namespace flowtrain {

struct Step {
  enum class Kind : std::uint8_t { job, command, exported };

  struct Input {
    std::string pattern;  ///< Absolute, unless it is an address or names a cached model.
    bool is_model = false;
  };

  /// The keys of an `export` table, with its paths made absolute.
  struct Export {
    std::string from;
    std::string to;
    std::string dtype = "fp32";
    std::string path;
    std::vector<std::string> shortlist;
  };

  std::string name;
  std::string place;  ///< Such as "plan.toml:12".
  Kind kind = Kind::job;
  JobSource job;
  std::vector<std::string> command;
  Export exported;

  std::vector<Input> inputs;
  std::vector<Path> outputs;              ///< What later steps may read: a model's run, or files.
  Path run_folder;                        ///< A job's output folder.
  std::optional<gpu::ModelConfig> model;  ///< The shape of the model that it trains, if its job alone gives that.
  bool translates = false;                ///< Its job has a `[translate]`.
  double timeout = 0;                     ///< Its job's `resources.timeout`, or 0 if it has no job.
  bool pipes = false;                     ///< Its job has a `[pipe]`.
  /// All that the step's own files say of its result, but for `train.until`, which is apart since a run can go on.
  std::string settings;
  std::string until;

  /// Whether the input is one of the step's outputs, lies within one, or would find one.
  bool makes(const Input& input) const;
  bool reads_from(const Step& other) const;
};

struct Plan {
  Path file;    ///< As it was named.
  Path folder;  ///< The folder of that file, in which the steps run.
  Path output;  ///< The folder that keeps the plan's state.
  std::vector<Step> steps;

  /// A path as messages show it, which is from the plan's folder if it lies there.
  std::string shown(const std::string& path) const;
  /// Marks each step that reads what a marked one makes.
  void add_dependents(std::vector<bool>& marked) const;
};

/// Returns `source` with its file read, so that it need not be read again.
JobSource with_content(JobSource source);
/// `source` must have its content.
bool is_plan(const JobSource& source);

/// Reads the plan and its jobs, and looks for no other file. It makes the plan's folder the process's working folder.
/// The `sets` of `source` must be under `resources`, and go to every job. Throws UsageError.
Plan enter_plan(const JobSource& source);

}  // namespace flowtrain
