#pragma once

// `flowtrain run` runs a plan here. Each step is a process of its own, so that it has the whole machine.
// A launcher's ranks can join each other only once, so they run each job themselves, and leave the rest to rank 0.

#include "nodes/commands/launch/launch.h"
#include "nodes/common/interruption.h"
#include "nodes/job/plan/plan.h"

namespace flowtrain {

/// The steps to begin anew, with those that depend on them. Their outputs are moved aside.
struct Redo {
  bool all = false;
  std::vector<std::string> names;
};

/// Runs the steps that are not finished, in order. Returns the exit status, which is that of a step that fails.
int run_plan(const Plan& plan, const Redo& redo, Interruption& interruption, Launch& launch);

}  // namespace flowtrain
