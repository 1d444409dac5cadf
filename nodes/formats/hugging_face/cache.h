#pragma once

// A RUN of the form "hf:OWNER/NAME" is found in the local cache that Hugging Face's own tools fill. Nothing is
// downloaded.

#include "nodes/common/io/file.h"

namespace flowtrain::hugging_face {

inline bool names_cached_model(const Path& run) { return run.string().starts_with("hf:"); }

/// The folder of "hf:OWNER/NAME", or of "hf:OWNER/NAME@REVISION". Throws UsageError, with the command that downloads
/// it, if the cache lacks it.
Path find_in_cache(const Path& run);

}  // namespace flowtrain::hugging_face
