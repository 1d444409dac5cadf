#pragma once

// An OpusCleaner `.filters.json` is turned into cleaners here.

#include "nodes/job/settings/setting.h"

namespace flowtrain {

/// Appends the cleaners that do what the file's filters do: our own where we have one, and else a `command` that runs
/// OpusCleaner. They have the place of `origin`. Throws with the cause and the way out.
void add_opuscleaner_filters(Setting& list, const Setting& origin, const Path& file);

}  // namespace flowtrain
