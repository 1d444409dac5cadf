#include "nodes/job/trial.h"

#include <condition_variable>
#include <thread>

#include "nodes/job/model_setup.h"
#include "nodes/job/refusals.h"
#include "nodes/job/wiring.h"

namespace flowtrain {
namespace {

using Seconds = std::chrono::duration<double>;

/// Gives items to `use` until it returns false, they end, or the time is up, even while none comes.
template <class Item, class Use>
void consume_for(const graph::Inlet<Item>& inlet, double seconds, Trial& trial, const Use& use) {
  const auto start = std::chrono::steady_clock::now();
  const std::stop_source time_up;
  const std::jthread timer([seconds, time_up](const std::stop_token& done) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, Seconds(std::min(seconds, 1e9)), [] { return false; });
    time_up.request_stop();
  });
  while (const std::optional<Item> item = inlet.next(time_up.get_token())) {
    if (!trial.first_output) trial.first_output = Seconds(std::chrono::steady_clock::now() - start).count();
    if (!use(*item) || time_up.stop_requested()) return;
  }
}

graph::Profile run(const std::unique_ptr<Pipeline>& pipeline) {
  pipeline->graph().run();
  return pipeline->graph().profile();
}

Trial try_feeding(const Job& job, Workspace& workspace, double seconds) {
  find_held_out(job, workspace);
  Trial trial;
  Tally tally(job.data, true);
  const Epochs epochs{0, job.plan.limit(Interval::Unit::epochs)};
  trial.profile = run(wire_feed(job, workspace, epochs, [&](const graph::Inlet<RecordBlock>& blocks) {
    consume_for(blocks, seconds, trial, [&](const RecordBlock& block) {
      tally.add(block);
      return (trial.records += block.size()) < job.plan.limit(Interval::Unit::records);
    });
  }));
  return trial;
}

}  // namespace

Trial run_trial(const Job& job, const TrialOptions& options) {
  Workspace workspace = temporary_workspace(job);
  if (!job.model) return try_feeding(job, workspace, options.seconds);
  refuse_impossible_training(job);
  wire_training(job, workspace, {});  // Refuses too small a budget before any work.
  if (!options.input_only) require_devices(job.devices);
  find_held_out(job, workspace);

  Trial trial;
  Preparation found{.vocabularies = load_vocabularies(job.vocabularies)};
  if (const bool learn = !found.vocabularies.complete(); learn || job.plan.needs_epoch_length()) {
    trial.prepare = run(wire_preparation(job, workspace, learn, found));
  }
  RunState state{.account = found.account};
  std::optional<Replicas> replicas;
  if (!options.input_only) replicas.emplace(make_replicas(job, found.vocabularies, state));

  const auto consume = [&](const graph::Inlet<Batch>& batches) {
    Controller controller(job.plan, state);
    std::function<gpu::StepOutcome()> pending;
    consume_for(batches, options.seconds, trial, [&](const Batch& batch) {
      const double rate = controller.begin_step(batch);
      if (!replicas) return !controller.finished();
      const auto before = std::exchange(pending, replicas->train(batch.tokens, state.progress.steps, rate));
      if (before) before();
      return !controller.finished();
    });
    if (pending) pending();
  };
  const TrainingParts parts{.vocabularies = &found.vocabularies, .data_announced = found.account.whole};
  trial.profile = run(wire_trial(job, workspace, parts, replicas ? device_label(job.devices) : "none", consume));
  trial.records = state.progress.records;
  trial.tokens = state.progress.tokens;
  return trial;
}

}  // namespace flowtrain
