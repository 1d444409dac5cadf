#pragma once

// Every job goes through one life cycle, whether it trains a model, feeds a trainer, prints its records, is tried out
// or serves a program. Only its sink varies.

#include <optional>

#include "nodes/common/io/file_system.h"
#include "nodes/profile/run_profile.h"
#include "nodes/store/report.h"
#include "nodes/store/run_folder.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// What one start of a job gives its sink to work with.
struct JobStart {
  Job job;
  std::optional<RunFolder> folder;  ///< None where the start keeps no state, and on every rank but the first.
  Workspace workspace;
  std::optional<RunProfile> profile;  ///< The sink sets it once its graph has run, or has failed.
};

/// What a job's graph ends in. LifeCycle calls these functions once each, in the order in which they are declared.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Reads what an earlier start left, and gives the job the defaults that it began with. Throws UsageError if the job
  /// cannot go on from there. It must change nothing in the folder.
  virtual void restore(JobStart& /*start*/) {}
  /// Returns false if an earlier start has finished the job, which ends this one.
  virtual bool has_work(JobStart& /*start*/) { return true; }
  /// Makes the passes over the data that must come before the sink's own graph.
  virtual void prepare(JobStart& start) = 0;
  /// Runs the graph that ends in the sink, and returns a report with its status and reason.
  virtual Report consume(JobStart& start) = 0;

  /// Hears that `prepare` or `consume` has failed, and may throw in the error's place. `cause` is for the report.
  virtual void fail(const std::exception& /*error*/, std::string& /*cause*/) {}
  /// Adds the sink's counts to a report, however the start has ended.
  virtual void count(const JobStart& /*start*/, Report& /*report*/) const {}
};

class LifeCycle {
 public:
  struct Options {
    /// With a file system, the start keeps its state in the job's output folder, and its scratch for the next start.
    FileSystem* file_system = nullptr;
    bool restart = false;  ///< Whether to move an earlier run aside.
    /// Takes the report of a start that has no folder.
    std::function<void(const Report&)> on_report;
  };

  /// `sink` must outlive the life cycle. Throws if the output folder is locked.
  LifeCycle(Job job, Sink& sink, Options options);

  /// Does all that comes before the sink's graph. Returns false if the job is already finished.
  bool prepare();
  /// Runs the sink's graph, after a `prepare` that returned true, and reports how it ended.
  Report consume();
  /// Prepares and consumes. Returns no report if the job was already finished.
  std::optional<Report> run() { return prepare() ? std::optional(consume()) : std::nullopt; }

  JobStart& start() { return start_; }

 private:
  /// Calls `action`, and reports a failure before it passes that on.
  void guarded(const std::function<void()>& action);
  void publish(Report& report);

  JobStart start_;
  Sink& sink_;
  Options options_;
};

}  // namespace flowtrain
