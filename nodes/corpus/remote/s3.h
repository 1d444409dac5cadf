#pragma once

// This is the source for s3:// addresses. It shows a bucket's keys as files in folders.

#include "nodes/common/io/address.h"
#include "nodes/corpus/source/find.h"

namespace flowtrain::remote {

/// Finds what the address names, as `find_inputs` does on a disk. An object that is named in full needs no right to
/// list the bucket.
Found find_in_s3(const Address& address);

}  // namespace flowtrain::remote
