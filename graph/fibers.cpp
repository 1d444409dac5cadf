#include "graph/fibers.h"

#include <cxxabi.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <clocale>
#include <cstring>
#include <stdexcept>
#include <system_error>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace flowtrain::graph {
namespace {

constexpr size_t stack_bytes = 256 << 10;

/// A guard page splits a mapping in two, and Linux allows a process 65,530 of those by default.
constexpr size_t most_guarded_stacks = 16000;

/// What the C++ ABI keeps for each thread of the exceptions that are being thrown or handled.
struct ExceptionState {
  void* caught = nullptr;
  unsigned uncaught = 0;
};

thread_local Fiber* running = nullptr;

/// Returns the running fiber. It is not inlined, so that no caller keeps the thread-local's address across a move to
/// another thread.
[[gnu::noinline]] Fiber* current_fiber() {
  asm volatile("");
  return running;
}

}  // namespace

class Fiber {
 public:
  Fiber(FiberPool& pool, std::function<void()> work, bool guarded)
      : pool_(pool),
        work_(std::move(work)),
        stack_(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)) {
    if (stack_ == MAP_FAILED) throw std::bad_alloc();
    madvise(stack_, stack_bytes, MADV_NOHUGEPAGE);
    if (guarded) mprotect(stack_, getpagesize(), PROT_NONE);
    getcontext(&context_);
    context_.uc_stack = {.ss_sp = stack_, .ss_size = stack_bytes};
    makecontext(&context_, enter, 0);
  }
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() {
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(stack_, stack_bytes);
#endif
    munmap(stack_, stack_bytes);
  }

  FiberPool& pool() const { return pool_; }

  /// Runs the fiber on this thread until it waits or ends. Returns whether it has ended; if not, another thread may
  /// already be running it.
  bool resume() {
    ucontext_t here{};
    caller_ = &here;
    running = this;
    swap_thread_state();
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(nullptr, stack_, stack_bytes);
#endif
    swapcontext(&here, &context_);
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
#endif
    swap_thread_state();
    running = nullptr;
    if (held_ == nullptr) return true;
    std::exchange(held_, nullptr)->unlock();
    return false;
  }

  /// Switches back to the thread, which only then unlocks `held`. A null `held` means that the fiber has ended.
  void suspend(std::mutex* held) {
    held_ = held;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(nullptr, caller_stack_, caller_stack_bytes_);
#endif
    swapcontext(&context_, caller_);
    arrive();
  }

 private:
  static void enter() {
    Fiber& self = *current_fiber();
    self.arrive();
    std::exchange(self.work_, nullptr)();
    self.suspend(nullptr);
  }

  void arrive() {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, &caller_stack_, &caller_stack_bytes_);
#endif
  }

  /// A fiber may wait while it handles an exception, or inside a library call for which it has set a locale.
  void swap_thread_state() {
    void* const threads = abi::__cxa_get_globals();
    const ExceptionState own = exceptions_;
    std::memcpy(&exceptions_, threads, sizeof(exceptions_));
    std::memcpy(threads, &own, sizeof(own));
    locale_ = uselocale(locale_);
  }

  FiberPool& pool_;
  std::function<void()> work_;
  void* stack_;
  ucontext_t context_{};
  ucontext_t* caller_ = nullptr;
  std::mutex* held_ = nullptr;
  ExceptionState exceptions_;
  locale_t locale_ = LC_GLOBAL_LOCALE;  // NOLINT(performance-no-int-to-ptr): the C library defines it so.
#ifdef __SANITIZE_ADDRESS__
  const void* caller_stack_ = nullptr;
  size_t caller_stack_bytes_ = 0;
#endif
};

void Condition::sleep(Lock& lock, const std::stop_token& stop) {
  Lock own(mutex_);
  if (stop.stop_requested()) return;
  if (Fiber* fiber = current_fiber()) {
    fibers_.push_back(fiber);
    lock.unlock();
    fiber->suspend(own.release());
  } else {
    lock.unlock();
    threads_.wait(own);
    own.unlock();
  }
  lock.lock();
}

void Condition::notify_all() {
  Lock own(mutex_);
  const std::vector<Fiber*> woken = std::exchange(fibers_, {});
  own.unlock();
  threads_.notify_all();
  for (Fiber* fiber : woken) fiber->pool().make_ready(fiber);
}

std::jthread start_thread(std::function<void()> work) try {
  return std::jthread(std::move(work));
} catch (const std::system_error& error) {
  throw std::runtime_error("the system refuses another thread: " + error.code().message() +
                           ".\n  Raise the limit on processes (`ulimit -u`, or a container's) or on address space "
                           "(`ulimit -v`), or lower resources.threads.");
}

FiberPool::FiberPool(int threads) {
  try {
    for (int thread = 0; thread < threads; ++thread) threads_.push_back(start_thread([this] { serve(); }));
  } catch (...) {
    close();
    throw;
  }
}

FiberPool::~FiberPool() { close(); }

void FiberPool::close() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  threads_.clear();
}

void FiberPool::start(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  auto fiber = std::make_unique<Fiber>(*this, std::move(work), alive_ < most_guarded_stacks);
  ready_.push_back(fiber.release());
  ++alive_;
  changed_.notify_one();
}

void FiberPool::make_ready(Fiber* fiber) {
  const std::lock_guard lock(mutex_);
  ready_.push_back(fiber);
  changed_.notify_one();
}

void FiberPool::serve() {
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return !ready_.empty() || (closing_ && alive_ == 0); });
    if (ready_.empty()) return;
    Fiber* fiber = ready_.front();
    ready_.pop_front();
    lock.unlock();
    const bool ended = fiber->resume();
    if (ended) delete fiber;
    lock.lock();
    if (ended && --alive_ == 0) changed_.notify_all();
  }
}

struct Helper::Ending {
  std::mutex mutex;
  Condition changed;
  bool ended = false;
};

Helper::Helper(std::function<void()> work) {
  const Fiber* caller = current_fiber();
  if (caller == nullptr) {
    thread_ = start_thread(std::move(work));
    return;
  }
  ending_ = std::make_shared<Ending>();
  caller->pool().start([ending = ending_, work = std::move(work)] {
    work();
    const std::lock_guard lock(ending->mutex);
    ending->ended = true;
    ending->changed.notify_all();
  });
}

Helper::~Helper() {
  if (!ending_) return;
  std::unique_lock lock(ending_->mutex);
  ending_->changed.wait(lock, [&] { return ending_->ended; });
}

}  // namespace flowtrain::graph
