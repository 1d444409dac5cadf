#pragma once

#include <map>
#include <optional>

#include "nodes/job/settings/setting.h"

namespace flowtrain::opustrainer {

/// What opustrainer-train's command line says about the job.
struct Flags {
  Path config;
  std::vector<std::string> trainer;  ///< Empty for the YAML's.
  Path temporary_directory;          ///< Empty for the system's.
  bool shuffle = true;
  std::optional<int> workers;
};

/// An OpusTrainer configuration, as a job.
struct Translation {
  Setting job;  ///< For `load_job`. Its values have their places in the YAML.
  /// The job's name for each name of the YAML. Those of a job are plain and unique: a stage that is listed again gets
  /// another, and here has its first.
  std::map<std::string, std::string> datasets;
  std::map<std::string, std::string> stages;
};

/// Throws UsageError. What it need not understand to translate, such as a modifier's options, `load_job` checks.
Translation translate(const Flags& flags);

/// As a POSIX shell divides words, with no expansion. Throws std::invalid_argument.
std::vector<std::string> split_words(std::string_view line);

}  // namespace flowtrain::opustrainer
