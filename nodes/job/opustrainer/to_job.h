#pragma once

// An OpusTrainer configuration and its command line are translated here into a flowtrain job.

#include <map>
#include <optional>

#include "nodes/job/settings/setting.h"

namespace flowtrain::opustrainer {

/// What opustrainer-train's command line says about the job.
struct Flags {
  Path config;
  std::vector<std::string> trainer;  ///< The trainer's command. If empty, the YAML's is used.
  Path temporary_directory;          ///< If empty, the system's temporary folder is used.
  bool shuffle = true;
  std::optional<int> workers;
};

/// The detokenizer of a `custom_detok_*` that is null. OpusTrainer gives Moses the value's text as its language.
inline constexpr std::string_view null_detokenizer = "moses:None";

/// An OpusTrainer configuration, as a job.
struct Translation {
  Setting job;  ///< The top table for `load_job`. Its values have their places in the YAML.
  /// The job's name for each name of the YAML. Those of a job are plain and unique: a stage that is listed again gets
  /// another, and here has its first.
  std::map<std::string, std::string> datasets;
  std::map<std::string, std::string> stages;
};

/// Translates the configuration that `flags` names, or throws UsageError. What the translation need not understand,
/// such as a modifier's options, is left for `load_job` to check.
Translation translate(const Flags& flags);

/// Removes each `null_detokenizer` from a translated job, so that its side is joined with spaces. Returns whether there
/// was one.
bool remove_null_detokenizers(Setting& job);

/// Splits `line` into words as a POSIX shell does, with no expansion. Throws std::invalid_argument.
std::vector<std::string> split_words(std::string_view line);

}  // namespace flowtrain::opustrainer
