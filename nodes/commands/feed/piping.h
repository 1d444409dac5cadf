#pragma once

// An outside trainer is fed here, with a state that lets a later start resume.

#include <chrono>
#include <deque>

#include "nodes/commands/feed/feeder.h"
#include "nodes/common/interruption.h"
#include "nodes/pipe/delivery.h"
#include "nodes/pipe/state.h"

namespace flowtrain {

/// What of the job differs from that of the state, as far as it shapes the records still to be fed: a line for each.
std::string changes_since(const PipeState& state, const Job& job);

/// One start of a job's `[pipe]`: runs the trainer, feeds it from where the state says, and sees it end.
class Piping {
 public:
  /// The callbacks here are called by one thread at a time.
  struct Options {
    std::function<void()> save = [] {};  ///< Stores the state.
    std::function<void(const std::string&)> add_metric = [](const std::string& /*json*/) {};
    std::function<void()> moved = [] {};  ///< The state's position may have changed.
    bool trial = false;                   ///< The trainer's standard output goes to our standard error.
    bool passes_sigint_on = true;         ///< If false, Ctrl-C only ends the trainer's input, as OpusTrainer's does.
  };

  struct End {
    enum class Reason : std::uint8_t { until, trainer, signal };

    Reason reason = Reason::until;
    int status = 0;  ///< The status for flowtrain to exit with.
    std::string summary;

    bool failed() const { return reason == Reason::trainer && status != 0; }
  };

  /// Everything passed by reference must outlive this object, and the job must have no `changes_since` the state.
  /// Throws UsageError if the job cannot be fed.
  Piping(const Job& job, Workspace& workspace, PipeState& state, Interruption& interruption, Options options);

  /// Whether an earlier start finished the job as it now is.
  bool already_finished() const;
  /// Saves the state, and makes the passes over the data that must come first. Call it once, before `run`.
  void prepare();

  /// Runs and feeds the trainer, and may be called only once. However it ends, the trainer and all its descendants are
  /// then gone, and the state is saved if it can be.
  End run();

  const std::optional<graph::Profile>& profile() const { return feeder_.profile(); }
  /// Logs the table of nodes, if they ran.
  void log_profile() const;

 private:
  using Clock = std::chrono::steady_clock;

  void start();
  /// Returns whether the trainer has read to the job's end.
  bool feed();
  /// Sends lines to the trainer. Returns false if the feeding must stop.
  bool send(Feeder::Lines lines);
  /// Writes until `done`. Returns false if the trainer ends, a signal comes or the time is up first.
  bool write_until(const std::function<bool()>& done);
  /// Moves the state on to what the trainer has read.
  void follow();
  /// Moves the state on to what the trainer has read, and then logs and saves if either is due.
  void attend();
  void log_progress();
  void stop_trainer(int signal);
  /// Stops the trainer after Ctrl-C, which not every trainer takes as a reason to save.
  void interrupt_trainer();
  End conclude(bool complete);
  bool time_is_up() const;

  const Job& job_;
  const PipeOptions& pipe_;
  PipeState& state_;
  Interruption& interruption_;
  Options options_;
  std::stop_source stop_;  ///< A stop is requested on a signal, or at the trainer's end.
  uint64_t first_record_;
  Feeder feeder_;

  std::optional<Child> child_;
  std::optional<Delivery> delivery_;
  std::deque<Feeder::Lines> unread_;  ///< The blocks that the trainer has not read to their end, without their text.
  /// The places passed, from `state_.rewound` on. Empty until the first record has come.
  std::deque<Bookmark> passed_;
  std::optional<Clock::time_point> clock_;  ///< When `state_.seconds` was last moved on.
  Progress attended_;
  Progress logged_;
};

}  // namespace flowtrain
