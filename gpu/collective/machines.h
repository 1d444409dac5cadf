#pragma once

// Defines how the processes of a run on several machines communicate. The MPI plugin implements it.

#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "gpu/segment.h"
#include "gpu/tensor.h"

namespace flowtrain::gpu {

/// The processes of one run, which are called ranks. As it stands here, a process that is alone.
///
/// All ranks must make the same calls in the same order, one thread at a time. A call waits for the others however
/// long they take: a thread beside it ends the process once one of them has died or stopped.
class Machines {
 public:
  /// Hears why the run ends, just before it does, on another thread.
  using Listener = std::function<void(const std::string&)>;

  Machines() = default;
  Machines(const Machines&) = delete;
  Machines& operator=(const Machines&) = delete;
  virtual ~Machines() = default;

  virtual int rank() const { return 0; }
  virtual int count() const { return 1; }
  virtual std::string host(int /*rank*/) const { return {}; }
  bool leads() const { return rank() == 0; }
  /// A rank's name for messages, such as "rank 1 (node7)".
  std::string name(int rank) const { return "rank " + std::to_string(rank) + " (" + host(rank) + ")"; }

  /// Replaces `values` by their sums over all ranks. Every rank gets the same bits.
  void sum(std::span<float> values) { sum(Tensor{values.data(), DType::f32, 1, std::ssize(values)}, {}); }
  void sum(std::span<double> values) { sum(Tensor{values.data(), DType::f64, 1, std::ssize(values)}, {}); }
  /// Sums a row of f32, f64 or bf16 in host memory over all ranks. With `parts`, which has a span for each rank and
  /// covers the row in order, each rank gets only the sums of its span.
  virtual void sum(const Tensor& /*row*/, std::span<const Span> /*parts*/) {}
  /// Fills in each of `parts` of a row of f32 or bf16 in host memory, from the rank that the part belongs to.
  virtual void gather(const Tensor& /*row*/, std::span<const Span> /*parts*/) {}
  /// Returns on rank 0 the string that each rank gave, in order of rank, and nothing on the others.
  virtual std::vector<std::string> collect(const std::string& own) { return {own}; }
  /// Returns the string that each rank gave, in order of rank.
  virtual std::vector<std::string> gather(const std::string& own) { return {own}; }
  /// Gives all ranks the bytes of rank 0.
  virtual void broadcast(std::span<char> /*bytes*/) {}
  /// Gives all ranks rank 0's copy of a string or a vector, whose size only rank 0 need know.
  template <class Items>
  void share(Items& items) {
    size_t size = items.size();
    share_value(size);
    items.resize(size);
    broadcast({reinterpret_cast<char*>(items.data()), size * sizeof(items[0])});
  }
  template <class Plain>
  void share_value(Plain& value) {
    broadcast({reinterpret_cast<char*>(&value), sizeof(value)});
  }

  // Any thread may send or receive at any time. Messages from one rank on one channel arrive in order. Both calls wait
  // for the other rank, and give up once `stop` is requested.
  static constexpr int most_channels = 32767;
  virtual void send(int /*rank*/, int /*channel*/, std::string_view /*bytes*/, const std::stop_token& /*stop*/) {}
  virtual std::optional<std::string> receive(int /*rank*/, int /*channel*/, const std::stop_token& /*stop*/) {
    return std::nullopt;
  }

  /// Tells the other ranks that this one has had a signal. Any thread may call it.
  virtual void pass_on_signal(int /*signal*/) {}
  /// Sets what is called, on another thread, with a signal that another rank has passed on.
  virtual void hear_signals(const std::function<void(int)>& /*hear*/) {}
  /// Sets the listener, in place of any earlier one.
  virtual void listen(const Listener& /*listener*/) {}
  /// Ends every rank with this status. Any thread may call it at any time.
  [[noreturn]] virtual void fail(int status, const std::string& /*cause*/) { std::_Exit(status); }
  /// Ends this rank's part in the run. No other call may follow it.
  virtual void finish() {}
};

Machines& one_machine();

/// How many ranks this process's launcher started. It is 1 if there is no launcher, and with FLOWTRAIN_MPI=0.
long launched_ranks();

/// Connects to the other ranks that this process's launcher started. Returns null if there is no launcher, if it
/// started no other rank, or with FLOWTRAIN_MPI=0. Throws if the ranks cannot be reached. A rank that is silent for
/// `patience` seconds ends the run.
std::unique_ptr<Machines> join_machines(double patience);

}  // namespace flowtrain::gpu

/// The entry point of the MPI plugin. Null unless it was built with the program's version.
extern "C" __attribute__((visibility("default"))) flowtrain::gpu::Machines* flowtrain_mpi_plugin(
    const char* program_version, double patience);
