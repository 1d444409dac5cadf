#pragma once

// After each pass, a search turns the logits into the tokens that may extend each hypothesis.

#include <vector>

#include "gpu/search/request.h"
#include "gpu/tape/tape.h"

namespace flowtrain::gpu {

/// Returns equally many candidates for each row of `logits`, whose tokens are its columns: the likeliest, or one that
/// is drawn by the row's number in `uniforms`. None is among `banned`. It may overwrite the logits.
std::vector<Candidate> find_candidates(Tape& tape, const Tensor& logits, const SearchOptions& options,
                                       std::span<const int32_t> banned, std::span<const double> uniforms);

}  // namespace flowtrain::gpu
