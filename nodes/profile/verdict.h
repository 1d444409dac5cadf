#pragma once

#include "nodes/profile/run_profile.h"

namespace flowtrain {

/// What limits a run, and what to do about it.
struct Verdict {
  std::string bottleneck;   ///< The busiest node.
  bool conclusive = false;  ///< Otherwise the run was too short for that to mean anything.
  std::string advice;
  std::optional<double> gain;  ///< How many times as fast the run could go, before `next` limits it.
  std::string next;            ///< A node, or "the cores".
  std::string at_startup;      ///< The busiest node before the first batch.
};

Verdict judge(const RunProfile& profile);

/// A line on the start-up, and the verdict's own.
std::string describe(const Verdict& verdict, const graph::Profile& profile);

}  // namespace flowtrain
