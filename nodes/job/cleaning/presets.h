#pragma once

// A `clean` key may name presets and OpusCleaner's files. They are spelled out here as the cleaners' own tables, which
// are what the written job and the fingerprint then have.

#include <map>
#include <string>

#include "nodes/job/settings/section.h"

namespace flowtrain {

/// Returns the list of tables that the value of `parent`'s key `clean` stands for. Without `has_inputs` it opens no
/// file, and leaves out what one would give. Throws UsageError.
Setting spell_out_cleaners(const Section& parent, const Setting& clean, bool has_inputs);

/// Appends a cleaner's table, with these keys in TOML, to a list. It has the place of `origin`.
void add_cleaner(Setting& list, const Setting& origin, const std::string& kind,
                 std::map<std::string, std::string> keys = {});

}  // namespace flowtrain
