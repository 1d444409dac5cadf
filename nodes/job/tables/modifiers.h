#pragma once

// A job's lists of modifiers are read here.

#include <map>

#include "nodes/curriculum/modify.h"
#include "nodes/job/job.h"
#include "nodes/job/settings/section.h"

namespace flowtrain {

/// Reads the list under `key`, which is `modifier` at the top and `modifiers` in a stage, and notes every value,
/// defaults included. A vocabulary file's content is described in `job.modifier_files` under its dotted key, for the
/// fingerprint.
Modifiers read_modifiers(Section& parent, const std::string& key, Job& job);

}  // namespace flowtrain
