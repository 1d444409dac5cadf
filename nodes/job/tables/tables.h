#pragma once

// The readers of a job's tables. Each takes the top table, and fills in its part of the job.
// The order here is the order in which they must run.

#include "nodes/job/job.h"

namespace flowtrain {

void refuse_pipe_with_model(const Section& top);
/// `[model]`
void read_model(Section& top, Job& job);
/// `[data.*]`, `[valid.*]` and `[test.*]`
void read_datasets(Section& top, Job& job);
/// `[pipe]`
void read_pipe(Section& top, Job& job);
/// `[vocab]` and `[batch]`
void read_batching(Section& top, Job& job);
/// `[[modifier]]` and `[[stage]]`
void read_stages(Section& top, Job& job);
/// `[optimizer]`, `[train]`, `[validate]` and `[checkpoint]`
void read_training(Section& top, Job& job);
/// `[resources]`, `[profile]` and `[node.*]`
void read_resources(Section& top, Job& job);

// Those keys of `[batch]`.
BatchOptions::Layout read_layout(Section& table, const std::string& usual, const Job& job);
BatchOptions::TooLong read_too_long(Section& table);
/// The keys of `[model]` that give a recurrent one its shape.
void read_recurrent_shape(Section& model, gpu::ModelConfig& config);
/// That key of `[validate]`.
void read_tokenize(Section& table, ScoringOptions& scoring);
/// That key of `[train]`.
void read_precision(Section& table, Job& job);
/// `[model]` where it has `from`. `given` is the table that `model` reads.
void read_model_from(const Setting& given, Section& model, Job& job);
/// `[vocab]` in such a job.
void take_origin_vocabularies(Section& vocab, const Choices& side_keys, Job& job);
/// Whether it lies in the job's output folder, as `job.origin` does once `model.from` is gone.
bool is_own_checkpoint(const Job& job, const ModelInfo& info);

/// The keys of a dataset's table that say how files become records.
void read_files_and_format(Section& table, const Job& job, Dataset& dataset);
/// Refuses steps and tokens in a job with `[pipe]`.
void check_piped_interval(const Section& table, const std::string& key, const Job& job, const Interval& interval);

/// The keys of `[vocab]` that say how to learn one.
inline const Names learning_keys{"size",          "min_count",    "sample", "normalize",
                                 "byte_fallback", "split_digits", "symbols"};

inline constexpr int64_t most_layers = 1024;
inline constexpr int64_t most_width = 1 << 20;
inline constexpr Bounds positive{.open_below = true};
inline constexpr Bounds below_one{.most = 1, .open_above = true};

}  // namespace flowtrain
