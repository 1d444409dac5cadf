#pragma once

// A run's state is what a resume needs beside the tensors and the vocabulary. A checkpoint stores it as state.json.

#include <map>

#include <memory>
#include <string>
#include <vector>

#include "nodes/batching/batch.h"
#include "nodes/common/interval.h"
#include "nodes/scoring/scores.h"
#include "nodes/store/model_spec.h"

namespace flowtrain {

/// What a run must keep the same over its resumes: a description of each setting and file, by name.
using Fingerprint = std::map<std::string, std::string>;

/// All that a run has counted, decided or fitted. With the tensors and the vocabulary, it is a checkpoint.
struct RunState {
  Fingerprint fingerprint;
  std::shared_ptr<const ModelSpec> spec;  ///< Null only in a position of the library's, or where there is no model.
  Progress progress;
  double train_seconds = 0;  ///< The part of `progress.seconds` that was not spent on validation.

  Cursor cursor;
  uint64_t data_digest = 0;
  /// The datasets' accounts, as far as any are known. One that is whole gives an epoch's length.
  std::vector<Account> accounts;
  uint64_t too_long = 0;
  uint64_t too_long_tokens = 0;  ///< How many tokens were lost to drops and cuts for length.
  uint64_t bad_alignments = 0;
  uint64_t stages_begun = 0;
  Progress stage_start;  ///< The steps and the tokens before the stage under way.
  /// What a stage has trained on so far.
  struct StageUse {
    int64_t steps = 0;
    int64_t tokens = 0;
    DatasetUses data;  ///< Those that are left out have given nothing.
  };
  std::vector<StageUse> stage_uses;
  double leading_records = 0;  ///< How many records the leading dataset has given to the epoch under way.
  bool knows_chats = false;    ///< The model has trained on a chat, here or in the run that it began from.

  std::vector<Interval> horizon;  ///< `train.until` as it was at the first start.
  Progress warmup_end;
  int64_t flat_step = 0;    ///< The last step before a cool-down began, whose checkpoint is kept. 0 if there is none.
  int64_t branch_step = 0;  ///< The step at which the run began as a branch of another, or 0.
  int64_t micro_tokens = 0;
  int64_t devices = 1;   ///< How many devices the run has, over all machines.
  bool sharded = false;  ///< The devices have divided the optimizer's state, which a checkpoint does not show.
  /// Which fast paths the devices took at start-up. A resume is exact if it takes the same. See devices.h.
  std::vector<std::string> device_choices;

  int64_t validated_step = 0;
  bool owes_validation = false;  ///< `validate.every` has brought a validation at this step, which has yet to end.
  Scores origin_scores;          ///< The scores of `model.from`, before the first step.
  int64_t best_step = 0;         ///< 0 before any validation.
  Scores best_scores;
  std::string valid_sets;  ///< Identifies the sets and the metric by which `best_step` is the best.
  std::string test_sets;   ///< Identifies the test sets that a report of this step scores.

  /// The trend of the validations that `validate.every` brings. A validation that only the run's end brings changes
  /// none of this.
  struct Trend {
    std::optional<double> best_cost;
    std::optional<double> last_cost;  ///< None before the last stage.
    int64_t stalls = 0;               ///< The last stage's validations since the best.
    int64_t plateau = 0;              ///< The validations since the best, or since the rate last fell.
    int64_t decays = 0;               ///< How often the plateau schedule has lowered the rate.
  } trend;

  int64_t skipped_steps = 0;  ///< How many steps were skipped for a gradient that was not finite.
  int64_t skipped_in_a_row = 0;

  uint64_t metrics_bytes = 0;  ///< The length of metrics.jsonl.
  uint64_t events_bytes = 0;   ///< The length of TensorBoard's file.
  double unlogged_loss = 0;    ///< The loss summed over the tokens since it was last written to metrics.jsonl.
  int64_t unlogged_tokens = 0;

  StageUse& use_of_stage(size_t stage) {
    stage_uses.resize(std::max(stage_uses.size(), stage + 1));
    return stage_uses[stage];
  }
};

/// The content of a checkpoint's state.json.
struct StoredState {
  RunState run;
  int64_t updates = 0;                          ///< The optimizer's count of updates.
  std::map<std::string, uint64_t> checksums{};  ///< The checksums of the checkpoint's other files, by name.
};

std::string to_json(const StoredState& state);
/// Parses the text of a state.json. Throws LaterFormat if its format is too new. That and its other errors complete a
/// sentence that begins with the file's name.
StoredState parse_state(std::string json);

}  // namespace flowtrain
