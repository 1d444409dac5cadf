#pragma once

// Puts a time limit on a call that may hang.

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace flowtrain::gpu {

/// Ends the process with status 1 unless the result is destroyed in time. It is for a library's call that nothing else
/// can interrupt. `message` must be a literal.
inline std::jthread deadline(double seconds, const char* message) {
  return std::jthread([=](const std::stop_token& done) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, done, std::chrono::duration<double>(seconds), [] { return false; });
    if (done.stop_requested()) return;
    std::fprintf(stderr, "error: %s within %.0f s.\n  Start the run again to resume.\n", message, seconds);
    std::_Exit(1);
  });
}

}  // namespace flowtrain::gpu
