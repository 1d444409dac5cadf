#pragma once

// These functions read a job's tables. Each reader that takes the top table fills in its part of the job, and they must
// run in the order in which they are declared.

#include "nodes/job/job.h"

namespace flowtrain {

void refuse_pipe_with_model(const Section& top);
/// Reads `[model]`.
void read_model(Section& top, Job& job);
/// Reads `[data.*]`, `[valid.*]` and `[test.*]`.
void read_datasets(Section& top, Job& job);
/// Reads `[pipe]`.
void read_pipe(Section& top, Job& job);
/// Reads `[write]` and its `[checkpoint]`. A job that has it has none of the next three readers' tables.
void read_write(Section& top, Job& job);
/// Reads `[vocab]` and `[batch]`.
void read_batching(Section& top, Job& job);
/// Reads `[[modifier]]` and `[[stage]]`.
void read_stages(Section& top, Job& job);
/// Reads `[optimizer]`, `[train]`, `[validate]` and `[checkpoint]`.
void read_choices(Section& table, const Job& job, Dataset& dataset);
void read_optimizer(Section& top, Job& job);
void read_training(Section& top, Job& job);
/// Reads `[resources]`, `[profile]` and `[node.*]`.
void read_resources(Section& top, Resources& resources);

// These read `batch.layout` and `batch.too_long`. `usual` is the default layout.
BatchOptions::Layout read_layout(Section& table, const std::string& usual,
                                 const std::optional<gpu::ModelConfig>& model);
BatchOptions::TooLong read_too_long(Section& table);
/// Reads the keys of `[model]` that give a recurrent model its shape.
void read_recurrent_shape(Section& model, gpu::ModelConfig& config);
/// Returns `table`, which `model` reads, with its preset's keys in the place of `preset`. Its own keys prevail.
Setting with_preset(Setting table, const Section& model);
/// Reads a dataset's `source_prefix` and `target_prefix`.
void read_prefixes(Section& table, const Section& top, const Job& job, Dataset& dataset);
/// Asks each vocabulary that is to be learned for a token for each of the datasets' prefixes.
void add_prefix_symbols(Job& job);
/// Reads `train.guided_alignment` and `train.links`, once the stages are known.
void read_guided_alignment(Section& train, Job& job);
/// Reads `[translate]` or `[score]`, if the job has either.
void read_model_node(Section& top, Job& job);
/// Reads `[model.lora]` and `model.weights`.
void read_lora(Section& model, const Job& job, gpu::ModelConfig& config);
/// Reads `vocab.start_token` and `vocab.chat_template`, and returns options that have only those.
VocabularyOptions read_convention_keys(Section& vocab, const Job& job);
/// Reads `vocab.symbols`, which the table must have.
std::vector<std::string> read_symbols(Section& table);
/// Tells each dataset whether it may have chats, and which of them the model's template takes. With `knows_chats`,
/// ParlAI's episodes are chats by default even for a model that has no template.
void prepare_for_chats(Job& job, bool knows_chats);
/// Reads `validate.tokenize`, if the table has it.
void read_tokenize(Section& table, ScoringOptions& scoring);
/// Reads `train.precision`.
void read_precision(Section& table, DeviceOptions& devices, bool trains = false);
/// Reads a dataset's `clean`, or else `common`, which is the job's and may be null.
void read_cleaners(Section& parent, const Setting* common, Job& job, Dataset& dataset);
/// Has the key or the column that `item` names ride along with the dataset's records, and returns its name.
std::string add_rider(const Section& table, const std::string& key, const Setting& item, Dataset& dataset);
/// The names of some tables, in the order in which the job file has them.
Names names_in_file_order(const Setting& tables);
// These read a dataset's `dedup`, `near_dedup` and `exclude_held_out`.
void read_dedup(Section& table, const Names& in_order, Job& job, Dataset& dataset);
void read_near_dedup(Section& parent, Dataset& dataset);
void read_exclusion(Section& parent, Dataset& dataset);
void refuse_dedup_against_streams(const Section& table, const Job& job, const Dataset& dataset);
/// Reads a `[model]` that has `from`. `given` is the table that `model` reads.
void read_model_from(const Setting& given, Section& model, Job& job);
/// Reads `[vocab]` in a job with `model.from`, and gives the job the vocabularies of `job.origin`, which must be set.
void take_origin_vocabularies(Section& vocab, const Choices& side_keys, Job& job);
/// Whether `info` describes a checkpoint in the job's output folder, as `job.origin` does once `model.from` is gone.
bool is_own_checkpoint(const Job& job, const ModelInfo& info);

/// Reads the keys of a dataset's table that say how files become records.
void read_files_and_format(Section& table, const Job& job, Dataset& dataset);
/// Refuses steps and tokens in a job with `[pipe]`.
void check_piped_interval(const Section& table, const std::string& key, const Job& job, const Interval& interval);

/// The keys of `[vocab]` that say how to learn a vocabulary.
inline const Names learning_keys{"size",          "min_count",    "sample", "normalize",
                                 "byte_fallback", "split_digits", "symbols"};

using gpu::most_layers;
using gpu::most_width;
inline constexpr Bounds positive{.open_below = true};
inline constexpr Bounds below_one{.most = 1, .open_above = true};

}  // namespace flowtrain
