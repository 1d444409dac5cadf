#pragma once

// A stored run's fingerprint says which revision of the defaults the run began under.

#include "nodes/store/run_state.h"

namespace flowtrain {

/// The revision's name in a fingerprint. A fingerprint without it is of revision 1.
inline constexpr const char* revision_key = "the defaults' revision";

int revision_of(const Fingerprint& saved);

/// Adds the keys that the fingerprint's revision left out, and whose defaults have changed since.
Fingerprint with_earlier_defaults(Fingerprint saved);

}  // namespace flowtrain
