#pragma once

// Runs the flowtrain program as a user does, in a folder of its own.

#include <gmock/gmock.h>
#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "nodes/common/json.h"

namespace flowtrain::test {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
/// Variables to add to the tests' own.
using Environment = std::map<std::string, std::string>;

struct Outcome {
  int status = 0;  ///< The exit status, or minus the signal that killed it.
  std::string out;
  std::string err;
  int64_t peak_bytes = 0;  ///< Of resident memory. It is at least what the test itself had when it started the program.
};

/// A running program. It is killed if it still runs when this goes.
class Process {
 public:
  /// Its standard output and error go to the two files, or to the devices that they name.
  Process(const Words& command, const Environment& environment, const std::filesystem::path& folder,
          std::filesystem::path out, std::filesystem::path err);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  /// Polls until the condition holds. Throws if the program ends first.
  void await(const std::function<bool()>& condition) const;
  /// Until its standard error holds this text.
  void await_log(const std::string& text) const;
  /// Its standard error so far.
  std::string log() const;
  void signal(int number) const;
  Outcome wait();

 private:
  std::filesystem::path out_;
  std::filesystem::path err_;
  pid_t id_ = 0;
};

/// A temporary folder, removed when this goes. Names are relative to it, and it is the program's working folder.
class Sandbox {
 public:
  Sandbox();
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  std::filesystem::path path(const std::string& name) const { return root_ / name; }
  bool exists(const std::string& name) const { return std::filesystem::exists(path(name)); }
  /// Makes the folders on the way, and gives the file's path.
  std::filesystem::path write(const std::string& name, const std::string& content) const;
  std::string read(const std::string& name) const;
  /// A folder's entries, sorted.
  Words list(const std::string& name) const;

  /// `arguments` are what follows "flowtrain".
  Process start(const Words& arguments, const Environment& environment = {}) const;
  Outcome run(const Words& arguments, const Environment& environment = {}) const;
  /// Runs it, and throws with its log unless it exits with 0.
  Outcome succeed(const Words& arguments, const Environment& environment = {}) const;
  /// Starts any program.
  Process spawn(const Words& command, const Environment& environment) const;
  /// Runs a line of bash, in which $FLOWTRAIN is the program.
  Outcome shell(const std::string& line) const;

  Json json(const std::string& name) const { return Json::parse(read(name)); }
  /// The default output folder is that of job.toml.
  Json report(const std::string& output = "runs/job") const { return json(output + "/report.json"); }
  /// The lines of metrics.jsonl with this event, or all of them for "".
  std::vector<Json> metrics(const std::string& event, const std::string& output = "runs/job") const;
  /// The highest N of checkpoints/step-N, or 0. After a kill, checkpoints/last may be a save behind it.
  int newest_step(const std::string& output = "runs/job") const;

 private:
  std::filesystem::path root_;
  mutable int processes_ = 0;
};

/// Both runs have the same batches, and their logged and validation losses differ by at most this share.
testing::AssertionResult trained_alike(const Sandbox& sandbox, const std::string& output, const std::string& other,
                                       double tolerance);

std::filesystem::path program_path();
/// Of a file in the repository.
std::filesystem::path source_path(const std::string& name);

/// The command, with `--set` and each of the settings after it.
Words with_settings(Words command, const Words& settings);
Words lines_of(const std::string& text);

/// Whether the text holds every one of the parts.
testing::AssertionResult mentions(const std::string& text, const Words& parts);
/// Whether the program exited with this status, and its standard error holds every one of the parts.
testing::AssertionResult fails_with(const Outcome& outcome, int status, const Words& parts);
/// The text of what `action` throws, or "" if it does not.
std::string error_of(const std::function<void()>& action);

/// The setting that ends a run at this step.
inline std::string until(int step) { return "train.until=" + std::to_string(step) + " steps"; }
/// The setting for a run that goes on until it is stopped.
inline const std::string forever = "train.until=1e9 steps";

}  // namespace flowtrain::test
