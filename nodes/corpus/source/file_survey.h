#pragma once

// A survey finds out early what a job's files hold, such as an archive's members.

#include <exception>
#include "nodes/corpus/source/side.h"

namespace flowtrain {

/// Looks into a side's files before the job begins, with a bounded amount of work however large or many they are. What
/// it does not reach, or finds damaged, is left for the reading.
class FileSurvey {
 public:
  /// Fills in what the inputs hold, and takes out each archive in which its pattern selects nothing. Throws UsageError,
  /// with what the first one holds, if that leaves none. `pattern` is what found the inputs.
  void look_into(std::vector<Input>& inputs, const std::string& pattern = "");

  /// A name for each format that the names seen so far stand for, in the order in which they came.
  /// It leaves out what only accompanies Parquet or Arrow files. Where there is no name because an archive could not
  /// be read, it throws that error.
  std::vector<std::string> examples() const;

 private:
  class Probe;

  /// Returns why the input holds no text, if that is so.
  std::string look_into(Input& input);
  void note_name(const std::string& name);

  std::string pattern_;
  uint64_t work_ = 0;
  size_t opened_ = 0;
  std::vector<std::string> examples_;
  std::vector<std::string> meant_examples_;  ///< The same of the names that do not accompany tables.
  std::exception_ptr failure_;
};

}  // namespace flowtrain
