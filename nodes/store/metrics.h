#pragma once

// The trainer reports each step and each score through `Metrics`.

#include <optional>

#include "nodes/store/event_file.h"
#include "nodes/store/metrics_file.h"
#include "nodes/store/run_folder.h"
#include "nodes/store/run_state.h"

namespace flowtrain {

/// What a run tells of its course: metrics.jsonl, TensorBoard's events, the log's lines, and the terminal's progress
/// line. It keeps the files' lengths and the loss not yet logged in the state. A failure to write them is a warning.
/// One thread at a time may use it.
class Metrics {
 public:
  /// A step whose outcome has come back.
  struct Step {
    Progress progress;
    int64_t tokens = 0;
    double rate = 0;
    std::string_view stage;  ///< The stage's name, if it has one.
    bool begins_stage = false;
    double train_seconds = 0;
    bool log = false;
    double loss = 0;  ///< The loss summed over the step's tokens, with any smoothing.
    double gradient_norm = 0;
    bool skipped = false;  ///< A skipped step's loss does not count.
    std::optional<double> seconds_left;
  };

  /// Cuts the files back to what they were at the state's step. `state` must outlive it.
  Metrics(const RunFolder& folder, RunState& state);
  ~Metrics();

  void add(const Step& step);
  /// Records the held-out sets' scores at a step. `event` is "valid" or "test".
  void add(std::string_view event, int64_t step, const Scores& scores, bool best);

  /// Returns once metrics.jsonl and TensorBoard's file are on disk. Any thread may call it.
  void sync(FileSystem& file_system) const;

 private:
  /// The speed since it was last asked.
  struct Pace {
    int64_t tokens = 0;
    double seconds = 0;

    double tokens_per_s(const Step& step);
  };

  void add_event(int64_t step, const EventFile::Scalars& scalars);
  void show_progress(const Step& step);

  MetricsFile file_;
  std::optional<EventFile> events_;
  SideOutput tensorboard_{"TensorBoard's events"};
  RunState& state_;
  Pace logged_;
  Pace shown_;
  double shown_loss_ = 0;
};

}  // namespace flowtrain
