#pragma once

// This is the source for http:// and https:// addresses. A web server lists nothing, so each file must be named.

#include "nodes/common/io/address.h"
#include "nodes/corpus/source/find.h"

namespace flowtrain::remote {

/// Finds the files that the address and its braces name. Where it goes on past an archive, the rest is for the members.
/// Throws UsageError if the server lacks or refuses any of them.
Found find_on_web(const Address& address);

}  // namespace flowtrain::remote
