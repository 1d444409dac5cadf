#include "nodes/commands/use/evaluation.h"

#include "nodes/common/errors.h"
#include "nodes/corpus/chat.h"
#include "nodes/vocabulary/prefix_check.h"
#include "nodes/wiring/batches.h"

namespace flowtrain {

Evaluation::Evaluation(const Options& options, SavedModel saved)
    : job_(load_scoring_job(options.changes, saved, options.own_sets, options.only)),
      model_(saved, {job_.devices, job_.batch}),
      has_softmax_(saved.has_softmax),
      knows_chats_(saved.knows_chats) {
  for (const Dataset& set : job_.held_out) {
    if (set.key() == "test.given") {
      check_prefixes(model_.vocabularies(), set.prefixes, Prefixes{"--source-prefix", "--target-prefix"});
    } else {
      check_prefixes(model_.vocabularies(), set.prefixes, set.key());
    }
  }
}

bool Evaluation::has_pairs() const {
  if (!job_.model->traits().writes_text) return false;
  return job_.model->has_source() || std::ranges::all_of(job_.held_out, [&](const Dataset& set) {
           const Dataset& origin = set.split_off ? *std::ranges::find(job_.data, set.name, &Dataset::name) : set;
           const bool chats =
               knows_chats_ && (origin.episodes_are_chats || (origin.keys.size() == 1 && names_a_chat(origin.keys[0])));
           return chats || origin.field_count() == 2;
         });
}

void Evaluation::keep_every_given_line() {
  for (Dataset& set : job_.held_out) {
    if (set.key() == "test.given") set.keep_empty = set.fail_on_bad_record = true;
  }
}

HeldOutSets Evaluation::read_sets(const ScoringOptions& scoring) {
  return run_graph(scoring, [](HeldOutSets& sets, const std::vector<HeldOutInlet>& inlets, MemoryBudget& budget) {
    sets.take_in(inlets, budget);
  });
}

HeldOutSets Evaluation::stream_sets(const ScoringOptions& scoring,
                                    const std::function<void(HeldOutSets&, const HeldOutInlet&)>& visit) {
  return run_graph(scoring, [&](HeldOutSets& sets, const std::vector<HeldOutInlet>& inlets, MemoryBudget& /*budget*/) {
    for (const HeldOutInlet& inlet : inlets) visit(sets, inlet);
  });
}

HeldOutSets Evaluation::run_graph(
    const ScoringOptions& scoring,
    const std::function<void(HeldOutSets&, const std::vector<HeldOutInlet>&, MemoryBudget&)>& take_in) {
  if (!has_softmax_)
    throw UsageError(
        "these ELMo files have no softmax, so they give vectors but no scores.\n  Use `flowtrain embed`, or train a "
        "softmax with model.from.");
  job_.scoring = scoring;
  Workspace workspace = temporary_workspace(job_);
  find_held_out(job_, workspace);
  HeldOutSets sets(model_.replicas(), model_.decoder(), scoring);
  read_held_out_sets(
      job_, workspace, model_.vocabularies(),
      [&](const std::vector<HeldOutInlet>& inlets, MemoryBudget& budget) { take_in(sets, inlets, budget); });
  return sets;
}

}  // namespace flowtrain
