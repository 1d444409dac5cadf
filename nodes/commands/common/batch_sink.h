#pragma once

// A trial and the library's batch reader end in sinks of this kind, which take batches and keep no state on disk.

#include "nodes/commands/common/life_cycle.h"
#include "nodes/commands/common/preparation.h"

namespace flowtrain {

/// Prepares a job's vocabularies and counts, for a sink that takes its batches.
class BatchSink : public Sink {
 public:
  void prepare(JobStart& start) override {
    refuse_untrainable(start.job);
    prepare_profile_ = prepare_data(start.job, start.workspace, start.job.plan.needs_epoch_length(), found_);
    update_accounts(state_.accounts, found_.accounts);
  }

  const Vocabularies& vocabularies() const { return found_.vocabularies; }
  RunState& state() { return state_; }

 protected:
  /// The parts of a graph that goes on from `state`.
  TrainingParts parts(Replicas* replicas) const {
    return {nullptr, &found_.vocabularies, state_.cursor, state_.progress.steps, state_.accounts, replicas};
  }
  const std::optional<graph::Profile>& prepare_profile() const { return prepare_profile_; }

 private:
  RunState state_;
  Preparation found_;
  std::optional<graph::Profile> prepare_profile_;
};

}  // namespace flowtrain
