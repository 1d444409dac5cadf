#pragma once

// A prefix that a model does not know would steer it nowhere, and nothing would show that.

#include "nodes/corpus/prefixes.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// Throws UsageError if a prefix has unknown text, if it looks like a language token that the vocabulary lacks, or if
/// the model needs one that is missing. `names` are the keys or flags that give the two.
void check_prefixes(const Vocabularies& vocabularies, const Prefixes& prefixes, const Prefixes& names);
/// Checks the prefixes of a job's dataset, whose table is `key`.
void check_prefixes(const Vocabularies& vocabularies, const Prefixes& prefixes, const std::string& key);

}  // namespace flowtrain
