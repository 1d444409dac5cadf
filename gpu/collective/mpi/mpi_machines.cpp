// An error in any MPI call ends the whole run, which is MPI's default.

#include <unistd.h>

#include <algorithm>
#include <array>

#include <cstring>
#include <list>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "gpu/collective/deadline.h"
#include "gpu/collective/mpi/watch.h"
#include "gpu/narrow.h"

namespace flowtrain::gpu::mpi {
namespace {

/// MPI counts in ints.
constexpr int64_t most_at_once = 1 << 27;

/// Calls `is_done` until it says so, and returns false if `stop` comes first. MPI's own waits spin, and would take a
/// core from the input nodes while another rank shuffles or saves.
bool poll(const std::function<bool()>& is_done, const std::stop_token& stop = {}) {
  for (const auto start = std::chrono::steady_clock::now(); !is_done();) {
    if (stop.stop_requested()) return false;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited < std::chrono::milliseconds(1)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, std::chrono::milliseconds(2)));
    }
  }
  return true;
}

bool has_ended(MPI_Request& request) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

void await_all_ranks() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  poll([&] { return has_ended(request); });
}

MPI_Datatype type_of(const Tensor& row) {
  return row.type == DType::f64 ? MPI_DOUBLE : row.type == DType::f32 ? MPI_FLOAT : MPI_UINT16_T;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the function its type.
void add_bf16(void* from, void* to, int* count, MPI_Datatype* /*type*/) {
  const auto* terms = static_cast<const uint16_t*>(from);
  auto* sums = static_cast<uint16_t*>(to);
  for (int i = 0; i < *count; ++i) sums[i] = to_bf16(from_bf16(sums[i]) + from_bf16(terms[i]));
}

/// Calls `use` with the data and the count of each piece of a row that MPI can count.
void for_pieces(const Tensor& row, const std::function<void(void*, int)>& use) {
  for (int64_t first = 0; first < row.cols; first += most_at_once)
    use(row.col_range(first, 1).data, static_cast<int>(std::min(most_at_once, row.cols - first)));
}

/// The parts of a row, as MPI takes them.
struct Counts {
  explicit Counts(std::span<const Span> parts) {
    for (const Span& part : parts) {
      if (part.count > 0 && part.count == parts.back().end()) only = static_cast<int>(counts.size());
      counts.push_back(static_cast<int>(part.count));
      starts.push_back(static_cast<int>(part.first));
    }
  }

  std::vector<int> counts;
  std::vector<int> starts;
  std::optional<int> only;  ///< The rank that has the whole row, if one does.
};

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
    MPI_Op_create(add_bf16, 1, &add_bf16_);
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    // Slurm's name for a node is the one that its other tools show.
    const char* node = std::getenv("PMIX_RANK") != nullptr && std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr
                           ? std::getenv("SLURMD_NODENAME")
                           : nullptr;
    hosts_ = gather_strings(node != nullptr ? node : host.data(), true);
    watch_.emplace(*this, patience);
  }

  int rank() const override { return rank_; }
  int count() const override { return count_; }
  std::string host(int rank) const override { return hosts_.at(rank); }

  void sum(const Tensor& row, std::span<const Span> parts) override {
    MPI_Op add = row.type == DType::bf16 ? add_bf16_ : MPI_SUM;
    const Counts each(parts);
    await_all_ranks();
    if (parts.empty()) {
      for_pieces(row, [&](void* data, int count) {
        MPI_Allreduce(MPI_IN_PLACE, data, count, type_of(row), add, MPI_COMM_WORLD);
      });
    } else if (const int root = each.only.value_or(-1); root >= 0) {
      for_pieces(row, [&](void* data, int count) {
        MPI_Reduce(root == rank_ ? MPI_IN_PLACE : data, data, count, type_of(row), add, root, MPI_COMM_WORLD);
      });
    } else {
      // In place, the sums would land at the row's start, where a gradient's padding must stay zero.
      std::vector<char> sums(parts[rank_].count * size_of(row.type));
      MPI_Reduce_scatter(row.data, sums.data(), each.counts.data(), type_of(row), add, MPI_COMM_WORLD);
      std::ranges::copy(sums, static_cast<char*>(row.col_range(parts[rank_].first, 1).data));
    }
  }

  void gather(const Tensor& row, std::span<const Span> parts) override {
    const Counts each(parts);
    await_all_ranks();
    if (const int root = each.only.value_or(-1); root >= 0)
      return for_pieces(row,
                        [&](void* data, int count) { MPI_Bcast(data, count, type_of(row), root, MPI_COMM_WORLD); });
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, row.data, each.counts.data(), each.starts.data(), type_of(row),
                   MPI_COMM_WORLD);
  }

  std::vector<std::string> collect(const std::string& own) override { return gather_strings(own, false); }
  std::vector<std::string> gather(const std::string& own) override { return gather_strings(own, true); }

  void broadcast(std::span<char> bytes) override {
    await_all_ranks();
    for_pieces({bytes.data(), DType::i8, 1, std::ssize(bytes)},
               [](void* data, int count) { MPI_Bcast(data, count, MPI_CHAR, 0, MPI_COMM_WORLD); });
  }

  void send(int rank, int channel, std::string_view bytes, const std::stop_token& stop) override {
    std::list<std::string> message{std::string(bytes)};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(message.front().data(), static_cast<int>(bytes.size()), MPI_CHAR, rank, channel, MPI_COMM_WORLD,
              &request);
    if (poll([&] { return has_ended(request); }, stop)) return;
    MPI_Request_free(&request);
    const std::lock_guard lock(mutex_);
    unsent_.splice(unsent_.end(), message);
  }

  std::optional<std::string> receive(int rank, int channel, const std::stop_token& stop) override {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    const auto has_come = [&] {
      int found = 0;
      MPI_Improbe(rank, channel, MPI_COMM_WORLD, &found, &message, &status);
      return found != 0;
    };
    if (!poll(has_come, stop)) return std::nullopt;
    int size = 0;
    MPI_Get_count(&status, MPI_CHAR, &size);
    std::string bytes(size, '\0');
    MPI_Mrecv(bytes.data(), size, MPI_CHAR, &message, MPI_STATUS_IGNORE);
    return bytes;
  }

  void pass_on_signal(int signal) override { watch_->pass_on_signal(signal); }
  void hear_signals(const std::function<void(int)>& hear) override { watch_->hear_signals(hear); }
  void listen(const Listener& listener) override { watch_->listen(listener); }
  [[noreturn]] void fail(int status, const std::string& cause) override { watch_->fail(status, cause); }

  void finish() override {
    await_all_ranks();
    watch_.reset();
    const std::jthread timer = deadline(slack_, "the run is saved, but some rank did not end");
    MPI_Finalize();
  }

 private:
  std::vector<std::string> gather_strings(const std::string& own, bool on_all) const {
    const auto size = static_cast<int>(own.size());
    std::vector<int> sizes(count_);
    await_all_ranks();
    MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::vector<int> starts(count_ + 1);
    std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
    std::string all(on_all || rank_ == 0 ? starts.back() : 0, '\0');
    if (on_all) {
      MPI_Allgatherv(own.data(), size, MPI_CHAR, all.data(), sizes.data(), starts.data(), MPI_CHAR, MPI_COMM_WORLD);
    } else {
      MPI_Gatherv(own.data(), size, MPI_CHAR, all.data(), sizes.data(), starts.data(), MPI_CHAR, 0, MPI_COMM_WORLD);
      if (rank_ != 0) return {};
    }
    std::vector<std::string> each(count_);
    for (int rank = 0; rank < count_; ++rank) each[rank] = all.substr(starts[rank], sizes[rank]);
    return each;
  }

  double slack_;  // Limits the seconds that MPI's start and end may take, since no Watch can run then.
  int rank_ = 0;
  int count_ = 1;
  std::vector<std::string> hosts_;
  MPI_Op add_bf16_ = MPI_OP_NULL;
  std::mutex mutex_;
  std::list<std::string> unsent_;  // Messages that were given up, which MPI may yet read.
  std::optional<Watch> watch_;
};

}  // namespace
}  // namespace flowtrain::gpu::mpi

flowtrain::gpu::Machines* flowtrain_mpi_plugin(const char* program_version, double patience) {
  return std::strcmp(program_version, FLOWTRAIN_VERSION) == 0 ? new flowtrain::gpu::mpi::MpiMachines(patience)
                                                              : nullptr;
}
