#pragma once

// A plan's progress says which steps are finished, and whether what they were made from is still the same.

#include "nodes/job/plan/plan.h"
#include "nodes/store/plan_state.h"

namespace flowtrain {

class PlanProgress {
 public:
  /// Reads the state of the plan, which must outlive it.
  explicit PlanProgress(const Plan& plan)
      : plan_(plan), file_(plan.output / "plan.json"), state_(read_plan_state(file_)) {}

  /// The step's entry, whose status is empty if it has never begun.
  PlanState::Step& of(const Step& step) { return state_.steps[step.name]; }
  bool is_finished(const Step& step) { return of(step).status == "finished"; }
  /// Hashes what the step would now be run with. It reads each file that has changed since it last did.
  PlanState::Origin origin_of(const Step& step);
  /// Throws UsageError, with the steps to redo, if a finished step that is not `excused` is stale.
  void refuse_stale(const std::vector<bool>& excused);
  void save() const;

 private:
  std::string hash_of_input(const Step::Input& input);
  std::string hash_of_file(const Path& file);
  /// Says what has changed for a finished step, such as "its input a.tsv has changed". Empty if nothing has.
  std::string change_of(const Step& step);

  const Plan& plan_;
  Path file_;
  PlanState state_;
};

}  // namespace flowtrain
