#pragma once

// A question to a server takes a round trip, so questions about many files are asked side by side.

#include <cstddef>
#include <functional>

namespace flowtrain {

/// Calls `ask` with each index below `count`, on several threads that may block. After a failure it begins no more
/// calls, and throws the failure with the lowest index.
void ask_concurrently(size_t count, const std::function<void(size_t)>& ask);

}  // namespace flowtrain
