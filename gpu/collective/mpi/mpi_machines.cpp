// An error in any MPI call ends the whole run, which is MPI's default.

#include <unistd.h>

#include <algorithm>
#include <array>

#include <cstring>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "gpu/collective/deadline.h"
#include "gpu/collective/mpi/watch.h"

namespace flowtrain::gpu::mpi {
namespace {

/// MPI counts in ints.
constexpr size_t most_at_once = 1 << 27;

/// MPI's own waits spin, and would take a core from the input nodes while another rank shuffles or saves.
void await(MPI_Request request) {
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited < std::chrono::milliseconds(1)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, std::chrono::milliseconds(2)));
    }
  }
}

void await_all_ranks() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  await(request);
}

template <class T>
void sum_all(std::span<T> values, MPI_Datatype type) {
  await_all_ranks();
  for (size_t first = 0; first < values.size(); first += most_at_once) {
    const auto count = static_cast<int>(std::min(most_at_once, values.size() - first));
    MPI_Allreduce(MPI_IN_PLACE, &values[first], count, type, MPI_SUM, MPI_COMM_WORLD);
  }
}

class MpiMachines final : public Machines {
 public:
  explicit MpiMachines(double patience) : slack_(std::max(patience, 30.0)) {
    const std::jthread timer = deadline(slack_, "some rank did not start");
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    if (provided != MPI_THREAD_MULTIPLE)
      throw std::runtime_error("this MPI lacks MPI_THREAD_MULTIPLE.\n  Use one that was built with threads.");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &count_);
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    hosts_ = gather(host.data());
    watch_.emplace(*this, patience);
  }

  int rank() const override { return rank_; }
  int count() const override { return count_; }
  std::string host(int rank) const override { return hosts_.at(rank); }

  void sum(std::span<float> values) override { sum_all(values, MPI_FLOAT); }
  void sum(std::span<double> values) override { sum_all(values, MPI_DOUBLE); }

  std::vector<std::string> gather(const std::string& own) override {
    const auto size = static_cast<int>(own.size());
    std::vector<int> sizes(count_);
    await_all_ranks();
    MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> starts(count_ + 1);
    std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
    std::string all(starts.back(), '\0');
    MPI_Allgatherv(own.data(), size, MPI_CHAR, all.data(), sizes.data(), starts.data(), MPI_CHAR, MPI_COMM_WORLD);
    std::vector<std::string> each(count_);
    for (int rank = 0; rank < count_; ++rank) each[rank] = all.substr(starts[rank], sizes[rank]);
    return each;
  }

  void broadcast(std::span<char> bytes) override {
    await_all_ranks();
    for (size_t first = 0; first < bytes.size(); first += most_at_once) {
      MPI_Bcast(&bytes[first], static_cast<int>(std::min(most_at_once, bytes.size() - first)), MPI_CHAR, 0,
                MPI_COMM_WORLD);
    }
  }

  void listen(const Listener& listener) override { watch_->listen(listener); }
  [[noreturn]] void fail(int status, const std::string& cause) override { watch_->fail(status, cause); }

  void finish() override {
    await_all_ranks();
    watch_.reset();
    const std::jthread timer = deadline(slack_, "the run is saved, but some rank did not end");
    MPI_Finalize();
  }

 private:
  double slack_;  // Limits the seconds that MPI's start and end may take, since no Watch can run then.
  int rank_ = 0;
  int count_ = 1;
  std::vector<std::string> hosts_;
  std::optional<Watch> watch_;
};

}  // namespace
}  // namespace flowtrain::gpu::mpi

flowtrain::gpu::Machines* flowtrain_mpi_plugin(const char* program_version, double patience) {
  return std::strcmp(program_version, FLOWTRAIN_VERSION) == 0 ? new flowtrain::gpu::mpi::MpiMachines(patience)
                                                              : nullptr;
}
