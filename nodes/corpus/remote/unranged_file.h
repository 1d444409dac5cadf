#pragma once

// A file on a server that has no ranges can be had only from its start. A reader that goes forwards takes it as it
// arrives, and one that jumps about, as that of a zip does, gets a copy in a temporary file.

#include "nodes/corpus/remote/object.h"
#include "nodes/corpus/remote/server.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain::remote {

/// Opens the object without a request. The server and the object must outlive the file.
std::unique_ptr<StoredFile> open_unranged(Server& server, const Object& object);

}  // namespace flowtrain::remote
