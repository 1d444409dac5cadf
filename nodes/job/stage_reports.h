#pragma once

// Weights by records can give a dataset far more or fewer of the tokens than they seem to. These reports show that.

#include "nodes/job/job.h"
#include "nodes/store/report.h"

namespace flowtrain {

/// Reports a stage whose datasets give `uses`. An account that is whole gives its dataset's epochs.
StageReport stage_report(const Job& job, size_t stage, const DatasetUses& uses, const std::vector<Account>& accounts);
/// Reports each stage that the run has trained on.
std::vector<StageReport> stage_reports(const Job& job, const RunState& state);

}  // namespace flowtrain
