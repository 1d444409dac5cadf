#pragma once

// An OpusTrainer configuration's YAML is read here, into the same tree of values as a job file.

#include "nodes/job/settings/setting.h"

namespace flowtrain::opustrainer {

/// A YAML file as plain values, with aliases and `<<` resolved and keys in their order. Tags are ignored, so nothing
/// in the file is ever constructed or run. A single value has the type that its text reads as, and keeps the text too;
/// null is empty text. Throws UsageError.
Setting read_yaml(const Path& file);

inline bool is_null(const Setting& value) { return value.type == Setting::Type::text && value.text.empty(); }

/// Throws UsageError, at the value's place.
[[noreturn]] void refuse(const Setting& value, const std::string& cause);

}  // namespace flowtrain::opustrainer
