#pragma once

// Work for several devices runs at once, on a thread for each.

#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "gpu/collective/collective.h"

namespace flowtrain {

/// Calls `work` for each index below `count` at once, the first on this thread. When all have ended, it throws the
/// first failure that is not only the echo of another.
inline void side_by_side(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::exception_ptr> failures(2 * count);
  const auto attempt = [&](size_t index) {
    try {
      work(index);
    } catch (const gpu::Abandoned&) {
      failures[count + index] = std::current_exception();
    } catch (...) {
      failures[index] = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t index = 1; index < count; ++index) threads.emplace_back(attempt, index);
    if (count > 0) attempt(0);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace flowtrain
