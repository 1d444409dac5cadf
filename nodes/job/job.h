#pragma once

// A `Job` holds every setting that a command works from, and `load_job` makes one from a job file.

#include <map>

#include <optional>
#include "nodes/corpus/write/options.h"

#include "gpu/models/config.h"
#include "gpu/optim/config.h"
#include "nodes/batching/batch.h"
#include "nodes/corpus/dataset.h"
#include "nodes/formats/model_info.h"
#include "nodes/inference/model_node/options.h"
#include "nodes/job/settings/section.h"
#include "nodes/replicas/device_options.h"
#include "nodes/training/controller.h"
#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

namespace graph {
class Graph;
}

/// A `[node.KIND]` table. 0 leaves the choice to the wiring.
struct NodeOptions {
  int workers = 0;
  uint64_t buffer = 0;
};

/// The `[pipe]` table.
struct PipeOptions {
  std::vector<std::string> command;
  size_t fields = 0;  ///< How many of a record's to write; 0 for all.
  uint64_t rewind = 0;
  double grace = 0;  ///< In seconds.
};

/// What a command may use of the machine: `[resources]`, `[node.*]` and `[profile]`.
struct Resources {
  DeviceOptions devices;
  int threads = 1;
  bool chose_threads = false;  ///< If false, `threads` is all the cores that the process may use.
  uint64_t memory = 0;
  Path scratch;  ///< Empty leaves it to the command.
  std::map<std::string, NodeOptions> nodes;
  double stall_seconds = 60;
  Path trace;  ///< Where to write a trace, or empty for none.
};

/// A job file, checked, with its defaults filled in.
struct Job : Resources {
  static constexpr int newest_revision = 4;

  Path file;
  /// Whether the files that the job names were looked at. If not, its datasets have no files, and it cannot be run.
  bool has_inputs = true;
  /// Whether `model.from` was looked at without the other inputs. Its folder then needs only its config.json.
  bool has_origin_shape = false;
  int revision = newest_revision;  ///< The revision of the job's defaults. See revision.h.
  uint64_t seed = 1;
  Path output;
  std::vector<Dataset> data;      ///< The training datasets, in order of name.
  std::vector<Dataset> held_out;  ///< The validation sets, then the test sets, each by name.

  /// By a dataset's name, the other datasets whose records its dedup drops too.
  std::map<std::string, std::vector<std::string>> dedup_against;
  std::optional<PipeOptions> pipe;
  std::optional<WriteOptions> write;
  std::optional<ModelNodeOptions> model_node;  ///< `[translate]` or `[score]`, in a job with a `[write]`.
  /// None in a job that is only fed. Its vocabularies' sizes are not yet filled in.
  std::optional<gpu::ModelConfig> model;
  Path from;         ///< `model.from`, or empty.
  Path branch_from;  ///< `train.branch_from`, or empty.
  /// Describes the model at `from` or, where that is gone, the checkpoint that the job resumes.
  std::optional<ModelInfo> origin;
  std::vector<VocabularyOptions> vocabularies;  ///< One for every field, or the source's and the target's.
  /// The largest share of the training data's tokens that may be unknown.
  double max_unknown = 0.5;
  float piece_alpha = 0;  ///< `vocab.alpha`, or 0 where pieces are not sampled.
  BatchOptions batch;
  int64_t micro_tokens = 0;       ///< 0 for what fits.
  std::optional<bool> recompute;  ///< None to recompute activations only where a pass would not fit.
  gpu::OptimizerConfig optimizer;
  float label_smoothing = 0;
  bool normalize_by_sequences = false;
  float guided_alignment = 0;
  LinkUnit links = LinkUnit::none;  ///< What the links for `guided_alignment` number.
  TrainingPlan plan;
  ScoringOptions scoring;
  int64_t keep_checkpoints = 3;

  /// Each sees every graph of the job once it is wired, whether or not it is then run.
  std::vector<std::function<void(graph::Graph&)>> observers;

  /// Describes a program's own nodes and modifiers, in the order in which they were added.
  std::vector<std::string> additions;

  std::vector<ResolvedKey> resolved;
  /// A line that identifies each file of a modifier or a cleaner, as Side::describe gives it, by the key that names the
  /// file.
  std::map<std::string, std::string> modifier_files;

  /// The first dataset of the training data that can be read only once. Null if there is none.
  const Dataset* streamed() const;
  /// The largest `batch.tokens` of any stage.
  int64_t most_batch_tokens() const;
};

/// Each account under its dataset's name, with an empty one where `accounts` ends.
std::map<std::string, Account> accounts_by_name(const Job& job, const std::vector<Account>& accounts);

/// Reads and checks a job, and opens no other file, so the job's inputs need not exist yet. The checks that depend on
/// what an input holds are left out. Throws UsageError.
Job parse_job(const JobSource& source);

/// Parses a job, and reads only the shape of its `model.from`. That is enough to plan its memory. Throws UsageError.
Job load_job_shape(const JobSource& source);
/// Parses a job together with its inputs: it finds each corpus's files, and reads the settings of `model.from` and the
/// modifiers' vocabularies. It reads no corpus. Throws UsageError.
Job load_job(const JobSource& source);

}  // namespace flowtrain
