#include "nodes/commands/inspect/trial.h"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "nodes/commands/feed/piping.h"
#include "nodes/commands/train/model_setup.h"
#include "nodes/common/log.h"
#include "nodes/job/refusals.h"
#include "nodes/replicas/devices.h"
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

graph::Profile run(const std::unique_ptr<Pipeline>& pipeline) {
  pipeline->graph().run();
  return pipeline->graph().profile();
}

Trial try_feeding(const Job& job, Workspace& workspace, double seconds) {
  Trial trial;
  const std::stop_source time_up;
  Feeder feeder(job, workspace, {.interrupt = time_up.get_token()});
  find_held_out(job, workspace);
  const Alarm alarm(seconds, time_up);
  feeder.run([&](const Feeder::Lines& /*lines*/) {
    if (!trial.first_output) trial.first_output = alarm.elapsed();
    return true;
  });
  trial.profile.graph = *feeder.profile();
  trial.records = feeder.records();
  return trial;
}

Trial try_piping(const Job& job, Workspace& workspace, double seconds) {
  Trial trial;
  PipeState state;
  Interruption interruption;
  const Alarm alarm(seconds);
  const std::stop_callback time_up(alarm.token(), [&] { interruption.request(SIGTERM); });
  const auto note_first_output = [&] {
    if (!trial.first_output && state.seconds > 0) trial.first_output = alarm.elapsed();
  };
  Piping piping(job, workspace, state, interruption, {.moved = note_first_output, .trial = true});
  const Piping::End end = piping.run();
  if (end.reason == Piping::End::Reason::trainer) {
    (end.status == 0 ? log::info : log::error)(end.summary);
    trial.status = end.status;
  }
  trial.profile.graph = *piping.profile();
  trial.records = state.position.records_before();
  return trial;
}

}  // namespace

std::optional<graph::Profile> prepare_without_state(const Job& job, Workspace& workspace, Preparation& found) {
  refuse_impossible_training(job);
  wire_training(job, workspace, {});  // Refuses too small a budget before any work.
  find_held_out(job, workspace);
  found.vocabularies = load_vocabularies(job.vocabularies);
  const bool learn = !found.vocabularies.complete();
  if (!learn && !job.plan.needs_epoch_length()) return std::nullopt;
  return run(wire_preparation(job, workspace, learn, found));
}

Trial run_trial(const Job& job, const TrialOptions& options) {
  Workspace workspace = temporary_workspace(job);
  if (job.pipe && !options.input_only) return try_piping(job, workspace, options.seconds);
  if (!job.model) return try_feeding(job, workspace, options.seconds);
  if (!options.input_only) require_devices(job.devices);
  Trial trial;
  Preparation found;
  trial.profile.prepare = prepare_without_state(job, workspace, found);
  RunState state{.accounts = found.accounts};
  std::optional<Replicas> replicas;
  if (!options.input_only) replicas.emplace(make_replicas(job, found.vocabularies, state));

  const auto consume = [&](const TrainNodes& devices) {
    Controller controller(job.plan, state);
    std::function<gpu::StepOutcome()> pending;
    const Alarm alarm(options.seconds);
    while (!controller.finished() && !alarm.token().stop_requested()) {
      const std::shared_ptr<const Batch> batch = devices.next(alarm.token());
      if (!batch) break;
      if (batch->empty()) continue;
      if (!trial.first_output) trial.first_output = alarm.elapsed();
      const Controller::Step step = controller.begin_step(*batch);
      if (!replicas) continue;
      const auto before =
          std::exchange(pending, devices.train(*batch, {state.progress.steps, step.rate, step.dropout}));
      if (before) before();
    }
    if (pending) pending();
  };
  const TrainingParts parts{
      .vocabularies = &found.vocabularies, .accounts = found.accounts, .replicas = replicas ? &*replicas : nullptr};
  trial.profile.graph =
      run(wire_trial(job, workspace, parts, replicas ? device_labels(job.devices) : Names{"none"}, consume));
  if (replicas) {
    replicas->settle_loads();
    trial.profile.add_devices(replicas->loads());
  }
  trial.records = state.progress.records;
  trial.tokens = state.progress.tokens;
  return trial;
}

}  // namespace flowtrain
