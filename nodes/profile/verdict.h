#pragma once

// The verdict names a run's bottleneck, going by its profile.

#include "nodes/profile/run_profile.h"

namespace flowtrain {

/// What limits a run, and what to do about it.
struct Verdict {
  std::string bottleneck;   ///< The busiest node.
  bool conclusive = false;  ///< False if the run was too short for `bottleneck` to mean anything.
  std::string advice;
  std::optional<double> gain;  ///< How many times as fast the run could go, before `next` limits it.
  std::string next;            ///< A node, or "the cores".
  std::string at_startup;      ///< The busiest node before the first batch.
};

Verdict judge(const RunProfile& profile);

/// Returns a line on the bottleneck with the advice, after one on the start-up if that took a second or more.
std::string describe(const Verdict& verdict, const graph::Profile& profile);

}  // namespace flowtrain
