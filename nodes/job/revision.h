#pragma once

// A corrected default must not change a run that has begun. So a run's fingerprint has the revision of the defaults
// that it began under, and a resume puts those back. docs/internals/formats.md lists what each revision corrects.

#include "nodes/job/job.h"
#include "nodes/store/saved_revision.h"

namespace flowtrain {

/// Gives the job the defaults of the run that it resumes, wherever it sets nothing itself. Throws if those are of a
/// later release.
void keep_earlier_defaults(const Fingerprint& saved, Job& job);

/// Has the job's records tokenized as they were for a model that was trained under this revision.
void keep_earlier_tokens(int revision, Job& job);

}  // namespace flowtrain
