#include "nodes/corpus/source/concurrently.h"

#include <algorithm>
#include <deque>
#include <exception>
#include <mutex>

#include "graph/fibers.h"

namespace flowtrain {

void ask_concurrently(size_t count, const std::function<void(size_t)>& ask) {
  constexpr size_t most_threads = 16;
  std::mutex mutex;
  size_t next = 0;
  size_t failed = count;
  std::exception_ptr failure;
  const auto serve = [&] {
    for (std::unique_lock lock(mutex); next < count && !failure;) {
      const size_t index = next++;
      lock.unlock();
      try {
        ask(index);
        lock.lock();
      } catch (...) {
        lock.lock();
        if (index < failed) failure = std::current_exception();
        failed = std::min(failed, index);
      }
    }
  };
  {
    std::deque<graph::Helper> helpers;
    while (helpers.size() + 1 < std::min(count, most_threads)) helpers.emplace_back(serve);
    serve();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace flowtrain
