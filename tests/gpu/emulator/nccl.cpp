// The calls that we make to NCCL, among the threads of one process. The rules cite NCCL's user guide.
//
// It is stricter than the real one: a collective stays in progress until every rank has issued its own, and fails on
// all of them unless those are alike.

#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <utility>
#include "tests/gpu/emulator/bf16.h"
#include "tests/gpu/emulator/device.h"
#include "tests/gpu/emulator/settings.h"

namespace flowtrain::emulator {
namespace {

size_t size_of(ncclDataType_t type) { return type == ncclFloat64 ? 8 : type == ncclFloat32 ? 4 : 2; }

/// What all ranks must agree on.
struct Call {
  enum class Kind : std::uint8_t { all_reduce, reduce, reduce_scatter, broadcast, all_gather };

  Kind kind = Kind::all_reduce;
  size_t count = 0;  ///< The elements of the whole row.
  ncclDataType_t type = ncclFloat32;
  int root = 0;

  bool operator==(const Call&) const = default;
};

struct Collective {
  struct Part {
    char* row = nullptr;
    std::function<void()> catch_up;
  };

  /// The first element and the number of elements that a rank gets of a sum, or gives to a gathering.
  std::pair<size_t, size_t> share_of(int rank) const {
    if (call.kind == Call::Kind::all_reduce) return {0, call.count};
    if (call.kind == Call::Kind::reduce || call.kind == Call::Kind::broadcast)
      return {0, rank == call.root ? call.count : 0};
    return {call.count / parts.size() * rank, call.count / parts.size()};
  }

  template <class T, class Add>
  void sum(const Add& add) const {
    std::vector<T> sums(call.count);
    for (const auto& [rank, part] : parts)
      std::transform(sums.begin(), sums.end(), reinterpret_cast<const T*>(part.row), sums.begin(), add);
    for (const auto& [rank, part] : parts) {
      const auto [first, count] = share_of(rank);
      std::copy_n(sums.data() + first, count, reinterpret_cast<T*>(part.row) + first);
    }
  }

  void gather() const {
    const size_t size = size_of(call.type);
    for (const auto& [giver, from] : parts) {
      const auto [first, count] = share_of(giver);
      for (const auto& [rank, to] : parts) std::memmove(to.row + first * size, from.row + first * size, count * size);
    }
  }

  /// When the first of the ranks' streams gets here.
  void run() {
    if (std::exchange(done, true)) return;
    for (const auto& [rank, part] : parts) part.catch_up();
    if (call.kind == Call::Kind::broadcast || call.kind == Call::Kind::all_gather) return gather();
    if (call.type == ncclFloat64) return sum<double>(std::plus());
    if (call.type == ncclFloat32) return sum<float>([&](float a, float b) { return a + b * factor; });
    sum<uint16_t>([](uint16_t a, uint16_t b) { return to_bf16(from_bf16(a) + from_bf16(b)); });
  }

  Call call;
  float factor = injected_factor("nccl");
  std::map<int, Part> parts;
  bool done = false;
};

/// It lives as long as the calling thread does.
std::weak_ptr<int> thread_storage() {
  thread_local const auto storage = std::make_shared<int>();
  return storage;
}

struct Group {
  int ranks = 0;
  std::map<int, int> devices;  ///< By rank.
  std::deque<Collective> collectives;
  ncclResult_t failure = ncclSuccess;
};

std::map<std::string, std::shared_ptr<Group>> groups;

}  // namespace
}  // namespace flowtrain::emulator

using namespace flowtrain::emulator;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): NVIDIA's names.
struct ncclComm {
  std::shared_ptr<Group> group;
  int rank = 0;
  size_t issued = 0;
  cudaStream_t waiting = nullptr;  ///< Of a collective that is yet to be queued.
  std::optional<std::weak_ptr<int>> caller;

  ncclResult_t state() {
    if (group->failure != ncclSuccess) return group->failure;
    if (std::ssize(group->devices) < group->ranks) return ncclInProgress;
    if (waiting == nullptr) return ncclSuccess;
    if (std::ssize(group->collectives[issued - 1].parts) < group->ranks) return ncclInProgress;
    queue(std::exchange(waiting, nullptr), [all = group, index = issued - 1] { all->collectives[index].run(); });
    return ncclSuccess;
  }

  /// Up to 2.25, a call that does not block leaves a pointer into its thread's storage, which the next use follows.
  void use() {
    if (caller && caller->expired())
      die("the thread of the communicator's last call has ended (NCCL 2.25, ncclCommEnsureReady)");
    caller.reset();
  }

  ncclResult_t issue(const Call& call, void* row, bool emulated, cudaStream_t stream) {
    const Lock lock;
    if (!emulated || (call.type != ncclFloat32 && call.type != ncclFloat64 && call.type != ncclBfloat16))
      die("that collective is not emulated");
    use();
    caller = thread_storage();
    if (waiting != nullptr || state() == ncclInProgress)
      return refuse(ncclInvalidUsage, "wait until the last call is no longer in progress");
    if (group->devices.at(rank) != current_device() || !lies_in(Space::device, row, call.count * size_of(call.type)))
      return refuse(ncclInvalidArgument, "the buffer must lie in the memory of the communicator's GPU");
    if (call.root < 0 || call.root >= group->ranks) return refuse(ncclInvalidArgument, "the root must be a rank");
    if (issued == group->collectives.size()) group->collectives.push_back({call});
    Collective& collective = group->collectives[issued++];
    if (collective.call != call)
      group->failure = refuse(ncclInvalidUsage, "all ranks must issue the same collectives, in the same order");
    if (std::cmp_equal(issued, number("nccl_fails_at", 0))) group->failure = ncclSystemError;
    collective.parts[rank] = {static_cast<char*>(row), catch_up_with(stream)};
    waiting = stream;
    return ncclInProgress;
  }
};

ncclResult_t ncclGetVersion(int* version) {
  *version = static_cast<int>(number("nccl_version", NCCL_VERSION_CODE));
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "unhandled system error";
}
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  *id = {};
  std::to_string(++made).copy(id->internal, sizeof(id->internal) - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const Lock lock;
  if (config->blocking != 0)
    return refuse(ncclInvalidUsage, "a communicator that blocks cannot be aborted (our own rule)");
  std::shared_ptr<Group>& group = groups[id.internal];
  if (!group) group = std::make_shared<Group>(Group{ranks});
  const auto is_mine = [](const auto& entry) { return entry.second == current_device(); };
  if (group->ranks != ranks || rank >= ranks || group->devices.contains(rank) ||
      std::ranges::any_of(group->devices, is_mine)) {
    group->failure = refuse(ncclInvalidUsage, "each rank needs its own number and its own GPU");
  }
  if (setting("nccl") == "error") group->failure = ncclSystemError;
  if (setting("nccl") != "hang") group->devices[rank] = current_device();
  *comm = new ncclComm{.group = group, .rank = rank, .caller = thread_storage()};
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Lock lock;
  *state = comm->state();
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  const Lock lock;
  if (comm->state() == ncclInProgress) die("a communicator was used before it was ready");
  comm->use();
  *count = comm->group->ranks;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return comm->issue({Call::Kind::all_reduce, count, type}, to, from == to && op == ncclSum, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return comm->issue({Call::Kind::reduce, count, type, root}, to, from == to && op == ncclSum, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return comm->issue({Call::Kind::broadcast, count, type, root}, to, from == to, stream);
}

// These two count one rank's elements, and are in place when that rank's buffer is its own part of the row.
ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  const bool in_place = to == static_cast<const char*>(from) + comm->rank * count * size_of(type);
  return comm->issue({Call::Kind::reduce_scatter, count * comm->group->ranks, type}, const_cast<void*>(from),
                     in_place && op == ncclSum, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  const bool in_place = from == static_cast<char*>(to) + comm->rank * count * size_of(type);
  return comm->issue({Call::Kind::all_gather, count * comm->group->ranks, type}, to, in_place, stream);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const Lock lock;
  comm->use();
  for (Collective& collective : comm->group->collectives) collective.done = true;
  delete comm;
  return ncclSuccess;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
