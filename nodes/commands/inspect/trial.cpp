#include "nodes/commands/inspect/trial.h"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "nodes/commands/common/batch_sink.h"
#include "nodes/commands/feed/feed_sink.h"
#include "nodes/commands/feed/piping.h"
#include "nodes/commands/train/model_setup.h"
#include "nodes/common/log.h"
#include "nodes/replicas/devices.h"
#include "nodes/training/step_loop.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {
namespace {

using Seconds = std::chrono::duration<double>;

/// Requests a stop after a time.
class Alarm {
 public:
  explicit Alarm(double seconds, std::stop_source stop = {})
      : source_(std::move(stop)), timer_([seconds, source = source_](const std::stop_token& done) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any().wait_for(lock, done, Seconds(std::min(seconds, 1e9)), [] { return false; });
          source.request_stop();
        }) {}

  std::stop_token token() const { return source_.get_token(); }
  double elapsed() const { return Seconds(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::stop_source source_;
  std::jthread timer_;
};

Trial try_feeding(const Job& job, double seconds) {
  Trial trial;
  const std::stop_source time_up;
  std::optional<Alarm> alarm;
  const auto discard = [&](const Feeder::Lines& /*lines*/) {
    if (!trial.first_output) trial.first_output = alarm->elapsed();
    return true;
  };
  FeedSink sink(discard, time_up.get_token());
  LifeCycle cycle(job, sink, {});
  cycle.prepare();
  alarm.emplace(seconds, time_up);
  cycle.consume();
  trial.profile = cycle.start().profile.value();
  trial.records = sink.records();
  return trial;
}

/// Feeds a `[pipe]`'s trainer until the time is up.
class PipeTrial final : public Sink {
 public:
  PipeTrial(double seconds, Trial& trial) : seconds_(seconds), trial_(trial) {}

  void prepare(JobStart& start) override {
    const auto note_first_output = [this] {
      if (!trial_.first_output && state_.seconds > 0) trial_.first_output = alarm_->elapsed();
    };
    piping_
        .emplace(start.job, start.workspace, state_, interruption_,
                 Piping::Options{.moved = note_first_output, .trial = true})
        .prepare();
  }

  Report consume(JobStart& /*start*/) override {
    const std::stop_callback time_up(alarm_.emplace(seconds_).token(), [&] { interruption_.request(SIGTERM); });
    const Piping::End end = piping_->run();
    if (end.reason == Piping::End::Reason::trainer) {
      (end.failed() ? log::error : log::info)(end.summary);
      trial_.status = end.status;
    }
    trial_.profile.graph = *piping_->profile();
    trial_.records = state_.position.records_before();
    return {};
  }

 private:
  double seconds_;
  Trial& trial_;
  PipeState state_;
  Interruption interruption_;
  std::optional<Alarm> alarm_;
  std::optional<Piping> piping_;
};

/// Trains until the time is up, with no validation and no checkpoint.
class TrainingTrial final : public BatchSink {
 public:
  TrainingTrial(const TrialOptions& options, Trial& trial) : options_(options), trial_(trial) {}

  Report consume(JobStart& start) override {
    const Job& job = start.job;
    std::optional<Replicas> replicas;
    if (!options_.input_only) replicas.emplace(make_replicas(job, vocabularies(), state()));
    const auto pipeline = wire_trial(job, start.workspace, parts(replicas ? &*replicas : nullptr),
                                     replicas ? device_labels(job.devices) : Names{"none"},
                                     [&](const TrainNodes& devices) { take_steps(job, devices); });
    pipeline->graph().run();
    trial_.profile = {.graph = pipeline->graph().profile(), .prepare = prepare_profile()};
    if (replicas) {
      replicas->settle_loads();
      trial_.profile.add_devices(replicas->loads());
    }
    trial_.records = state().progress.records;
    trial_.tokens = state().progress.tokens;
    return {};
  }

 private:
  void take_steps(const Job& job, const TrainNodes& devices) {
    Controller controller(job.plan, state());
    std::function<gpu::StepOutcome()> pending;
    const Alarm alarm(options_.seconds);
    const auto take = [&](const Batch& batch, const Controller::Step& step) {
      if (!trial_.first_output) trial_.first_output = alarm.elapsed();
      if (!options_.input_only) {
        const auto before =
            std::exchange(pending, devices.train(batch, {state().progress.steps, step.rate, step.dropout}));
        if (before) before();
      }
      return !alarm.token().stop_requested();
    };
    StepLoop{[](const auto& /*batch*/) { return true; }, take}.run(controller, devices, alarm.token());
    if (pending) pending();
  }

  TrialOptions options_;
  Trial& trial_;
};

}  // namespace

Trial run_trial(const Job& job, const TrialOptions& options) {
  const bool pipes = job.pipe && !options.input_only;
  if (!pipes && !job.model) return try_feeding(job, options.seconds);
  if (!pipes && !options.input_only) require_devices(job.devices);
  Trial trial;
  PipeTrial piping(options.seconds, trial);
  TrainingTrial training(options, trial);
  LifeCycle(job, pipes ? static_cast<Sink&>(piping) : training, {}).run();
  return trial;
}

}  // namespace flowtrain
