#pragma once

// The plugin for Parquet and Arrow files is loaded here, when a job first needs it.

#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain {

/// Throws UsageError, which begins with `purpose` and says how to get the plugin, if it cannot be loaded. Thread-safe.
const columnar::Plugin& arrow_plugin(const std::string& purpose);

}  // namespace flowtrain
