#pragma once

// A file on a server that has ranges is read in parts. Where it is read in order, the next parts are fetched ahead.

#include "nodes/corpus/remote/object.h"
#include "nodes/corpus/remote/server.h"
#include "nodes/corpus/source/source.h"

namespace flowtrain::remote {

/// Opens the object without a request. The server and the object must outlive the file.
///
/// The file's parts stay within ReadOptions::memory, but for one part for each thread that is reading at the moment.
std::unique_ptr<StoredFile> open_ranged(Server& server, const Object& object);

}  // namespace flowtrain::remote
