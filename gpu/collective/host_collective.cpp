#include "gpu/collective/host_collective.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace flowtrain::gpu {
namespace {

/// Where the devices' threads meet. Each does a slice of the work.
class Meeting {
 public:
  Meeting(size_t devices, Machines& machines) : machines_(machines), rows_(devices) {}

  /// `rows` are in host memory.
  void sum(size_t device, const std::vector<Tensor>& rows) {
    std::unique_lock lock(mutex_);
    rows_[device] = &rows;
    meet(lock);
    const bool alone = machines_.count() == 1;
    work(lock, [&] { for_each_row(rows, [&]<class T>(size_t row, T* /*type*/) { gather<T>(device, row, alone); }); });
    if (alone) return;
    work(lock, [&] {
      if (device > 0) return;
      for_each_row(rows, [&]<class T>(size_t row, T* values) { machines_.sum(std::span(values, rows[row].cols)); });
    });
    work(lock, [&] {
      if (device == 0) return;
      for_each_row(rows, [&]<class T>(size_t row, T* values) { std::copy_n(of<T>(0, row), rows[row].cols, values); });
    });
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    changed_.notify_all();
  }

 private:
  template <class Visit>
  static void for_each_row(const std::vector<Tensor>& rows, const Visit& visit) {
    for (size_t row = 0; row < rows.size(); ++row) {
      if (rows[row].type == DType::f64) {
        visit(row, static_cast<double*>(rows[row].data));
      } else {
        visit(row, static_cast<float*>(rows[row].data));
      }
    }
  }

  template <class T>
  T* of(size_t device, size_t row) const {
    return static_cast<T*>((*rows_[device])[row].data);
  }

  /// Sums this device's slice of a row into the first device's, and with `spread` into every one's.
  template <class T>
  void gather(size_t device, size_t row, bool spread) const {
    constexpr size_t run = 4096;  // It stays in the first-level cache.
    const size_t size = (*rows_[0])[row].cols;
    const size_t last = size * (device + 1) / rows_.size();
    for (size_t first = size * device / rows_.size(); first < last; first += run) {
      const size_t count = std::min(run, last - first);
      T* sums = of<T>(0, row) + first;
      for (size_t other = 1; other < rows_.size(); ++other) {
        const T* values = of<T>(other, row) + first;
#pragma omp simd
        for (size_t i = 0; i < count; ++i) sums[i] += values[i];
      }
      for (size_t other = 1; spread && other < rows_.size(); ++other)
        std::copy_n(sums, count, of<T>(other, row) + first);
    }
  }

  /// Runs `part` without the lock, then waits for the other threads. No thread may leave early, since another may still
  /// be reading its rows.
  template <class Work>
  void work(std::unique_lock<std::mutex>& lock, const Work& part) {
    lock.unlock();
    part();
    lock.lock();
    meet(lock, false);
  }

  void meet(std::unique_lock<std::mutex>& lock, bool may_leave = true) {
    if (may_leave && abandoned_) throw Abandoned();
    const uint64_t round = round_;
    if (++arrived_ == rows_.size()) {
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round || (may_leave && abandoned_); });
    if (round_ == round) throw Abandoned();
  }

  Machines& machines_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<const std::vector<Tensor>*> rows_;
  size_t arrived_ = 0;
  uint64_t round_ = 0;
  bool abandoned_ = false;
};

class HostCollective final : public Collective {
 public:
  HostCollective(Backend& backend, size_t device, std::shared_ptr<Meeting> meeting)
      : backend_(backend), device_(device), meeting_(std::move(meeting)) {}

  void start(const Tensor& values) override {
    started_.push_back(values);
    if (!backend_.uses_host_memory()) downloads_.push_back(backend_.download_later(values));
  }

  void finish() override {
    std::vector<Tensor> rows = started_;
    copies_.resize(downloads_.size());
    for (size_t row = 0; row < downloads_.size(); ++row) {
      copies_[row].resize(rows[row].cols * size_of(rows[row].type));
      downloads_[row](rows[row].data = copies_[row].data());
    }
    meeting_->sum(device_, rows);
    for (size_t row = 0; row < downloads_.size(); ++row) backend_.upload(started_[row], rows[row].data);
    started_.clear();
    downloads_.clear();
  }

  void abandon() override { meeting_->abandon(); }

 private:
  Backend& backend_;
  size_t device_;
  std::shared_ptr<Meeting> meeting_;
  std::vector<Tensor> started_;
  std::vector<Backend::Download> downloads_;
  std::vector<std::vector<std::byte>> copies_;
};

}  // namespace

std::vector<std::unique_ptr<Collective>> make_host_collectives(std::span<Backend* const> backends, Machines& machines) {
  const auto meeting = std::make_shared<Meeting>(backends.size(), machines);
  std::vector<std::unique_ptr<Collective>> collectives;
  for (Backend* backend : backends)
    collectives.push_back(std::make_unique<HostCollective>(*backend, collectives.size(), meeting));
  return collectives;
}

}  // namespace flowtrain::gpu
