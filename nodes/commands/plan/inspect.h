#pragma once

// `flowtrain check` and `flowtrain graph` look at a plan here, and run none of its steps.

#include "nodes/commands/plan/progress.h"

namespace flowtrain {

/// Throws UsageError, with the step's name, for whatever would stop a step that is `pending`, as far as that shows
/// before the steps before it have run. It reads no corpus.
void check_pending_steps(const Plan& plan, const std::vector<bool>& pending, PlanProgress& progress);

/// Checks every step, and also the data of each job whose inputs are all there. Returns what it found.
std::string check_plan(const Plan& plan, bool json);

/// Draws the steps and the files between them, as text or for Graphviz.
std::string draw_plan(const Plan& plan, bool dot);

}  // namespace flowtrain
