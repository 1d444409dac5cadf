#pragma once

// `flowtrain eval` scores a saved model on held-out sets through this class.

#include "nodes/commands/use/loaded_model.h"
#include "nodes/inference/held_out_sets.h"

namespace flowtrain {

class Evaluation {
 public:
  struct Options {
    Path run;
    /// Its `sets` and `unsets` may name `resources`, `train.precision`, `batch`, and held-out sets.
    JobSource changes;
    bool own_sets = false;  ///< Whether to take the held-out sets of the run's job, and its `validate.beam`.
    std::string only;       ///< If not empty, the only one of the run's held-out sets to keep, such as "test.news".
    Path base;              ///< As for `load_saved_model`.
  };

  explicit Evaluation(const Options& options) : Evaluation(options, load_saved_model(options.run, options.base)) {}

  const Job& job() const { return job_; }
  /// Whether every held-out set has targets that outputs can be compared with.
  bool has_pairs() const;
  /// Has the set `test.given` drop no line, so that results line up with its files.
  void keep_every_given_line();
  HeldOutSets read_sets(const ScoringOptions& scoring);
  /// Calls `visit` with each set's inlet in turn, and keeps none of their records.
  HeldOutSets stream_sets(const ScoringOptions& scoring,
                          const std::function<void(HeldOutSets&, const HeldOutInlet&)>& visit);

 private:
  Evaluation(const Options& options, SavedModel saved);
  HeldOutSets run_graph(
      const ScoringOptions& scoring,
      const std::function<void(HeldOutSets&, const std::vector<HeldOutInlet>&, MemoryBudget&)>& take_in);

  Job job_;
  LoadedModel model_;
  bool has_softmax_;
  bool knows_chats_;
};

}  // namespace flowtrain
