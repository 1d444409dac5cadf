#include "gpu/cuda/nccl_collective.h"

#include "gpu/collective/deadline.h"
#include "gpu/collective/nccl_settings.h"
#include "gpu/cuda/handles.h"
#include "gpu/cuda/kernels.h"

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <nccl.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

namespace flowtrain::gpu::cuda {
namespace {

using Clock = std::chrono::steady_clock;

/// The first release whose communicators need not block.
constexpr int oldest_nccl = 21400;

std::string nccl_version_text(int version) {
  // Up to 2.8, the major version counted in thousands.
  const int major = version < 10000 ? 1000 : 10000;
  return std::to_string(version / major) + "." + std::to_string(version % major / 100) + "." +
         std::to_string(version % 100);
}

class Library {
 public:
  void check(ncclResult_t status, const char* call) const {
    if (status == ncclSuccess || status == ncclInProgress) return;
    throw std::runtime_error(std::string(call) + " failed: " + error_string(status) + ". " + last_error(nullptr));
  }

 private:
  static void* open() {
    prefer_repeatable_nccl();
    const char* named = std::getenv("FLOWTRAIN_NCCL_LIBRARY");
    void* library = dlopen(named != nullptr ? named : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw std::runtime_error(dlerror());
    return library;
  }

  template <class Function>
  Function* find(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) throw std::runtime_error(std::string("this NCCL lacks ") + name);
    return reinterpret_cast<Function*>(found);
  }

  int checked_version() const {
    int found = 0;
    if (find<decltype(ncclGetVersion)>("ncclGetVersion")(&found) == ncclSuccess && found >= oldest_nccl) return found;
    throw std::runtime_error("NCCL " + nccl_version_text(found) + " is too old: flowtrain needs " +
                             nccl_version_text(oldest_nccl) + " or later. FLOWTRAIN_NCCL_LIBRARY names another");
  }

  void* handle_ = open();

 public:
  const int version = checked_version();  // It comes first, since an old library also lacks functions.
#define FLOWTRAIN_NCCL(member, name) decltype(name)* const member = find<decltype(name)>(#name)
  FLOWTRAIN_NCCL(unique_id, ncclGetUniqueId);
  FLOWTRAIN_NCCL(init_rank, ncclCommInitRankConfig);
  FLOWTRAIN_NCCL(async_error, ncclCommGetAsyncError);
  FLOWTRAIN_NCCL(count, ncclCommCount);
  FLOWTRAIN_NCCL(all_reduce, ncclAllReduce);
  FLOWTRAIN_NCCL(reduce, ncclReduce);
  FLOWTRAIN_NCCL(reduce_scatter, ncclReduceScatter);
  FLOWTRAIN_NCCL(broadcast, ncclBroadcast);
  FLOWTRAIN_NCCL(all_gather, ncclAllGather);
  FLOWTRAIN_NCCL(abort, ncclCommAbort);
  FLOWTRAIN_NCCL(error_string, ncclGetErrorString);
  FLOWTRAIN_NCCL(last_error, ncclGetLastError);
#undef FLOWTRAIN_NCCL
};

ncclDataType_t nccl_type(const Tensor& row) {
  return row.type == DType::f64 ? ncclFloat64 : row.type == DType::bf16 ? ncclBfloat16 : ncclFloat32;
}

const Library& nccl() {
  static const Library library;
  return library;
}

/// How often the threads of this process that share an id have come to a meeting, all told.
std::shared_ptr<std::atomic<int64_t>> arrivals_for(const std::string& id) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<std::atomic<int64_t>>> all;
  const std::lock_guard lock(mutex);
  return all.try_emplace(id, std::make_shared<std::atomic<int64_t>>(0)).first->second;
}

/// Sums on a stream of its own, beside the backward pass. No call into NCCL blocks, so a thread that watches can always
/// abort, which is the only thing that ends a sum whose partner never comes.
class NcclCollective final : public Collective {
 public:
  NcclCollective(const Placement& placement, const NcclOptions& options)
      : placement_(placement),
        place_{options.rank, options.ranks},
        patience_(options.patience),
        ranks_here_(options.ranks_here),
        arrivals_(arrivals_for(options.id)) {
    select_device();
    stream_ = make_stream();
    ready_ = make_event();
    summed_ = make_event();
    if (options.narrow_sums) halves_ = allocate_device(Segment::most_shared(place_.count) * size_of(DType::bf16));
    ncclUniqueId id;
    std::memcpy(&id, options.id.data(), sizeof(id));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    try {
      await("ncclCommInitRankConfig", nccl().init_rank(&communicator_, options.ranks, id, options.rank, &config));
    } catch (...) {
      abort();
      throw;
    }
    watchdog_ = std::jthread([this](const std::stop_token& done) { watch(done); });
  }

  // To finalize instead would wait for every other rank, and there may be none left.
  ~NcclCollective() override {
    watchdog_ = {};
    abort();
  }

  void start(const Tensor& values) override { start_sum(values, std::nullopt); }
  void start_reduce(const Tensor& values, Owner owner) override { start_sum(values, owner); }

  void start_gather(const Tensor& values, Owner owner) override {
    queue([&] {
      if (owner.device != Owner::all) {
        return launch("ncclBroadcast", [&] {
          return nccl().broadcast(values.data, values.data, values.cols, nccl_type(values),
                                  static_cast<int>(owner.device), communicator_, stream_.get());
        });
      }
      const Tensor own = own_part(values, owner);
      launch("ncclAllGather", [&] {
        return nccl().all_gather(own.data, values.data, own.cols, nccl_type(values), communicator_, stream_.get());
      });
    });
  }

  void finish() override {
    const std::lock_guard lock(mutex_);
    select_device();
    cuda::check(cudaStreamWaitEvent(placement_.stream, summed_.get(), 0), "cudaStreamWaitEvent");
  }

  void check() override {
    const std::lock_guard lock(mutex_);
    throw_failure();
  }

  void abandon() override { abandoned_ = true; }

 private:
  void select_device() const { cuda::check(cudaSetDevice(placement_.device), "cudaSetDevice"); }

  Tensor own_part(const Tensor& row, const std::optional<Owner>& owner) const {
    const Span part = owner ? owner->part(row.cols, place_) : Span{0, row.cols};
    return row.col_range(part.first, part.count);
  }

  /// With no owner, every GPU gets the whole sum.
  void start_sum(const Tensor& values, const std::optional<Owner>& owner) {
    queue([&] {
      if (!halves_ || values.type != DType::f32) return launch_sum(values, owner);
      const Queue own{stream_.get()};
      const int64_t most = Segment::most_shared(place_.count);
      for (int64_t first = 0; first < values.cols; first += most) {
        const Tensor wide = values.slice(first, 1, std::min(most, values.cols - first));
        const Tensor narrow{halves_.get(), DType::bf16, 1, wide.cols, wide.cols};
        convert(own, narrow, wide);
        launch_sum(narrow, owner);
        if (const Tensor sums = own_part(narrow, owner); sums.cols > 0)
          rescale(own, {.from = sums, .to = own_part(wide, owner)});
      }
    });
  }

  /// Each call is in place, as NCCL defines that.
  void launch_sum(const Tensor& row, const std::optional<Owner>& owner) {
    if (!owner) {
      launch("ncclAllReduce", [&] {
        return nccl().all_reduce(row.data, row.data, row.cols, nccl_type(row), ncclSum, communicator_, stream_.get());
      });
    } else if (owner->device != Owner::all) {
      launch("ncclReduce", [&] {
        return nccl().reduce(row.data, row.data, row.cols, nccl_type(row), ncclSum, static_cast<int>(owner->device),
                             communicator_, stream_.get());
      });
    } else {
      const Tensor own = own_part(row, owner);
      launch("ncclReduceScatter", [&] {
        return nccl().reduce_scatter(row.data, own.data, own.cols, nccl_type(row), ncclSum, communicator_,
                                     stream_.get());
      });
    }
  }

  /// Has `work` queue its part on our stream, after all that the back end has queued so far.
  void queue(const std::function<void()>& work) {
    const std::lock_guard lock(mutex_);
    throw_failure();
    try {
      select_device();
      cuda::check(cudaEventRecord(ready_.get(), placement_.stream), "cudaEventRecord");
      cuda::check(cudaStreamWaitEvent(stream_.get(), ready_.get(), 0), "cudaStreamWaitEvent");
      work();
      cuda::check(cudaEventRecord(summed_.get(), stream_.get()), "cudaEventRecord");
      started_ = Clock::now();
    } catch (...) {
      fail();  // A sum that is on its way would wait for ever.
      throw;
    }
  }

  void launch(const char* name, const std::function<ncclResult_t()>& call) {
    // A launch may block in CUDA, with the watchdog locked out. The three waits below each have their own limit.
    const std::jthread timer = deadline(3 * patience_.count() + 60, "a sum over the GPUs did not start");
    meet();
    await(name, call());
    meet();
  }

  void fail() {
    failure_ = std::current_exception();
    abort();
  }

  void throw_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  void expect_time_left(Clock::time_point since, const char* what) const {
    if (Clock::now() - since < patience_) return;
    throw std::runtime_error("cuda:" + std::to_string(placement_.device) + ": " + what +
                             " did not finish within resources.timeout, as some GPU or link of the run has stopped");
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    nccl().check(nccl().async_error(communicator_, &state), "ncclCommGetAsyncError");
    return state;
  }

  /// Allocating, freeing and loading a kernel may wait for every GPU of the process, and hold a lock that a launch
  /// needs. So no thread may do those between another's launch of a sum and its own.
  void meet() {
    due_ += ranks_here_;
    ++*arrivals_;
    for (const Clock::time_point start = Clock::now(); *arrivals_ < due_; std::this_thread::yield()) {
      if (abandoned_) throw Abandoned();
      expect_time_left(start, "a step");
    }
  }

  /// Until NCCL has queued what the call asked for.
  void await(const char* call, ncclResult_t status) const {
    nccl().check(status, call);
    for (const Clock::time_point start = Clock::now(); (status = state()) == ncclInProgress;
         std::this_thread::yield()) {
      if (abandoned_) throw Abandoned();
      expect_time_left(start, call);
    }
    nccl().check(status, call);
    // Before 2.26, NCCL keeps a pointer into this thread's own storage until the communicator's next use, and this
    // thread may have ended by then. Any call counts as a use.
    int ranks = 0;
    nccl().check(nccl().count(communicator_, &ranks), "ncclCommCount");
  }

  void watch(const std::stop_token& done) {
    std::unique_lock lock(mutex_);
    try {
      for (std::condition_variable_any sleeper; !done.stop_requested() && !failure_;
           sleeper.wait_for(lock, done, std::chrono::milliseconds(200), [] { return false; })) {
        if (abandoned_) throw Abandoned();
        nccl().check(state(), "a sum over the GPUs");
        if (!started_ || Clock::now() - *started_ < patience_) continue;
        const std::jthread timer = deadline(patience_.count(), "a GPU whose sum is late did not answer");
        select_device();
        if (cudaEventQuery(summed_.get()) == cudaErrorNotReady) expect_time_left(*started_, "a sum over the GPUs");
        started_.reset();
      }
    } catch (...) {
      fail();
    }
  }

  void abort() {
    if (communicator_ == nullptr) return;
    const std::jthread timer = deadline(std::max(patience_.count(), 60.0), "NCCL did not end");
    cudaSetDevice(placement_.device);
    nccl().abort(std::exchange(communicator_, nullptr));
  }

  Placement placement_;
  DevicePlace place_;
  std::chrono::duration<double> patience_;
  int ranks_here_;
  std::shared_ptr<std::atomic<int64_t>> arrivals_;
  int64_t due_ = 0;
  Stream stream_;
  Event ready_;
  Event summed_;
  DeviceMemory halves_;  // Room for a row in bf16, where sums are narrow.
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;  // Over what follows, and each call into NCCL.
  ncclComm_t communicator_ = nullptr;
  std::optional<Clock::time_point> started_;  // The newest sum, unless it is known to be done.
  std::exception_ptr failure_;
  std::jthread watchdog_;
};

}  // namespace

std::string nccl_version() { return nccl_version_text(nccl().version); }

std::string new_nccl_id() {
  ncclUniqueId id;
  nccl().check(nccl().unique_id(&id), "ncclGetUniqueId");
  return {id.internal, sizeof(id.internal)};
}

std::unique_ptr<Collective> join_nccl(const Placement& placement, const NcclOptions& options) {
  return std::make_unique<NcclCollective>(placement, options);
}

}  // namespace flowtrain::gpu::cuda

#else

namespace flowtrain::gpu::cuda {

std::string nccl_version() { throw std::runtime_error("this flowtrain was built without nccl.h"); }
std::string new_nccl_id() { return nccl_version(); }
std::unique_ptr<Collective> join_nccl(const Placement& /*placement*/, const NcclOptions& /*options*/) {
  nccl_version();
  return nullptr;
}

}  // namespace flowtrain::gpu::cuda

#endif
