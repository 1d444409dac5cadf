#pragma once

// A corrected default must not change a run that has begun. So a run's fingerprint has the revision of the defaults
// that it began under, and a resume puts those back. docs/formats.md lists what each revision corrects.

#include "nodes/job/job.h"
#include "nodes/training/run_state.h"

namespace flowtrain {

/// Its name in a fingerprint. One without it is of revision 1.
inline constexpr const char* revision_key = "the defaults' revision";

/// With the keys that its revision left out, though their defaults have changed since.
Fingerprint with_earlier_defaults(Fingerprint saved);

/// Gives the job the defaults of the run that it resumes, wherever it sets nothing itself. Throws if those are of a
/// later release.
void keep_earlier_defaults(const Fingerprint& saved, Job& job);

}  // namespace flowtrain
