#include "gpu/collective/host_collective.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <utility>

#include "gpu/narrow.h"

namespace flowtrain::gpu {
namespace {

/// A row that a collective has started on.
struct Transfer {
  Tensor row;
  std::optional<Owner> owner;  ///< None for a sum that every device gets whole.
  bool gathers = false;
};

/// Where the devices' threads meet. Each does a slice of the work.
class Meeting {
 public:
  Meeting(size_t devices, Machines& machines, bool narrow_sums)
      : machines_(machines), narrow_sums_(narrow_sums), transfers_(devices) {
    for (const std::string& count : machines.gather(std::to_string(devices)))
      first_devices_.push_back(first_devices_.back() + std::stoll(count));
  }

  /// The rows are in host memory. The first device's rows carry the results between the three stages.
  void carry_out(size_t device, const std::vector<Transfer>& transfers) {
    std::unique_lock lock(mutex_);
    transfers_[device] = &transfers;
    meet(lock);
    const auto for_each = [&](void (Meeting::*stage)(size_t, size_t)) {
      work(lock, [&] {
        for (size_t index = 0; index < transfers.size(); ++index) (this->*stage)(device, index);
      });
    };
    if (transfers_.size() > 1) for_each(&Meeting::combine);
    if (machines_.count() > 1) for_each(&Meeting::cross_machines);
    if (transfers_.size() > 1) for_each(&Meeting::hand_out);
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    changed_.notify_all();
  }

 private:
  const Transfer& of(size_t device, size_t index) const { return (*transfers_[device])[index]; }

  /// The part of a row that a device of this process owns, which is all of a row with no owner.
  Span own_part(size_t device, const Transfer& transfer) const {
    if (!transfer.owner) return {0, transfer.row.cols};
    const int64_t place = first_devices_[machines_.rank()] + static_cast<int64_t>(device);
    return transfer.owner->part(transfer.row.cols, {place, first_devices_.back()});
  }

  /// One thread's slice of a span.
  Span slice(size_t device, const Span& span) const {
    const auto at = [&](size_t thread) { return span.count * static_cast<int64_t>(thread) / std::ssize(transfers_); };
    return {span.first + at(device), at(device + 1) - at(device)};
  }

  void copy(size_t index, size_t from, size_t to, const Span& span) const {
    const Tensor source = of(from, index).row.col_range(span.first, span.count);
    std::memcpy(of(to, index).row.col_range(span.first, span.count).data, source.data,
                span.count * size_of(source.type));
  }

  /// Adds a span of the other devices' rows to the first device's, in their order.
  template <class T>
  void add_up(size_t index, const Span& span) const {
    constexpr int64_t run = 4096;  // It stays in the first-level cache.
    for (int64_t first = span.first; first < span.end(); first += run) {
      const int64_t count = std::min(run, span.end() - first);
      T* sums = static_cast<T*>(of(0, index).row.data) + first;
      for (size_t other = 1; other < transfers_.size(); ++other) {
        const T* values = static_cast<T*>(of(other, index).row.data) + first;
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
      }
    }
  }

  void combine(size_t device, size_t index) {
    const Transfer& own = of(device, index);
    if (own.gathers) {
      if (device > 0) copy(index, device, 0, own_part(device, own));
    } else if (own.row.type == DType::f64) {
      add_up<double>(index, slice(device, {0, own.row.cols}));
    } else {
      add_up<float>(index, slice(device, {0, own.row.cols}));
    }
  }

  void cross_machines(size_t device, size_t index) {
    if (device > 0) return;
    const auto& [row, owner, gathers] = of(0, index);
    std::vector<Span> parts;
    for (size_t rank = 0; owner && rank + 1 < first_devices_.size(); ++rank)
      parts.push_back(owner->part(row.cols, first_devices_[rank], first_devices_[rank + 1], first_devices_.back()));
    if (gathers) return machines_.gather(row, parts);
    if (!narrow_sums_ || row.type != DType::f32) return machines_.sum(row, parts);
    const std::span values(static_cast<float*>(row.data), row.cols);
    halves_.resize(values.size());
    std::ranges::transform(values, halves_.begin(), [](float value) { return to_bf16(value); });
    machines_.sum({halves_.data(), DType::bf16, 1, row.cols}, parts);
    std::ranges::transform(halves_, values.begin(), [](uint16_t half) { return from_bf16(half); });
  }

  void hand_out(size_t device, size_t index) {
    const Transfer& own = of(device, index);
    for (size_t other = 1; other < transfers_.size(); ++other)
      copy(index, 0, other, slice(device, own.gathers ? Span{0, own.row.cols} : own_part(other, own)));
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
    if (++arrived_ == transfers_.size()) {
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round || (may_leave && abandoned_); });
    if (round_ == round) throw Abandoned();
  }

  Machines& machines_;
  bool narrow_sums_;
  std::vector<int64_t> first_devices_{0};  // Each rank's first device among all, and then the number of all.
  std::vector<uint16_t> halves_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<const std::vector<Transfer>*> transfers_;
  size_t arrived_ = 0;
  uint64_t round_ = 0;
  bool abandoned_ = false;
};

class HostCollective final : public Collective {
 public:
  HostCollective(Backend& backend, size_t device, std::shared_ptr<Meeting> meeting)
      : backend_(backend), device_(device), meeting_(std::move(meeting)) {}

  void start(const Tensor& values) override { started_.push_back({values}); }
  void start_reduce(const Tensor& values, Owner owner) override { started_.push_back({values, owner}); }
  void start_gather(const Tensor& values, Owner owner) override { started_.push_back({values, owner, true}); }

  void finish() override {
    const std::vector<Transfer> started = std::exchange(started_, {});
    if (backend_.uses_host_memory()) return meeting_->carry_out(device_, started);
    // A GPU's rows pass through the host one at a time, so the host never holds a whole gradient for each.
    for (const Transfer& transfer : started) {
      std::vector<Transfer> on_host{transfer};
      copy_.resize(transfer.row.cols * size_of(transfer.row.type));
      backend_.download(on_host[0].row.data = copy_.data(), transfer.row);
      meeting_->carry_out(device_, on_host);
      backend_.upload(transfer.row, copy_.data());
    }
  }

  void abandon() override { meeting_->abandon(); }

 private:
  Backend& backend_;
  size_t device_;
  std::shared_ptr<Meeting> meeting_;
  std::vector<Transfer> started_;
  std::vector<std::byte> copy_;
};

}  // namespace

std::vector<std::unique_ptr<Collective>> make_host_collectives(std::span<Backend* const> backends, Machines& machines,
                                                               bool narrow_sums) {
  const auto meeting = std::make_shared<Meeting>(backends.size(), machines, narrow_sums);
  std::vector<std::unique_ptr<Collective>> collectives;
  for (Backend* backend : backends)
    collectives.push_back(std::make_unique<HostCollective>(*backend, collectives.size(), meeting));
  return collectives;
}

}  // namespace flowtrain::gpu
