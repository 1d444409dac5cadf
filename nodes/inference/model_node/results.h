#pragma once

// A portion's results are what a model has made of its records. They are text, so that a journal can keep them: a line
// for each record, of one letter and then, for each record that it becomes, a JSON object after a tab.

#include <functional>

#include "nodes/inference/model_node/gather.h"
#include "nodes/inference/model_node/options.h"
#include "nodes/inference/text_decoder.h"

namespace flowtrain {

/// Runs the model on a portion of `dataset`. `shortlist` may be null. Throws gpu::Interrupted once `interrupt` is
/// requested.
std::string results_of(const TextDecoder& decoder, const ModelNodeOptions& options, const Dataset& dataset,
                       const Portion& portion, const Random& random,
                       const std::shared_ptr<const ShortlistTable>& shortlist, const std::stop_token& interrupt);

/// Scores are rounded to this many parts of 1, and compared as whole numbers of those.
inline constexpr double score_parts = 1e4;
/// Calls `visit` with each score in the results of a `[score]`.
void for_each_score(std::string_view results, const std::function<void(int64_t)>& visit);

/// Returns the records with the added fields as riders. It drops and counts those that were too long, and those whose
/// score is below `least_score`.
DatasetBlock with_results(DatasetBlock records, std::string_view results, const ModelNodeOptions& options,
                          int64_t least_score);

}  // namespace flowtrain
