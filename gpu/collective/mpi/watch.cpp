#include "gpu/collective/mpi/watch.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdio>

namespace flowtrain::gpu::mpi {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int signal_tags = 256;

/// A message's tag is the exit status that it asks for, 0 for a sign of life, or `signal_tags` plus a signal.
void send(std::string_view text, int rank, int status, MPI_Comm channel) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_CHAR, rank, status, channel, &request);
  MPI_Request_free(&request);
}

}  // namespace

Watch::Watch(const Machines& machines, double patience) : machines_(machines), patience_(patience) {
  MPI_Comm_dup(MPI_COMM_WORLD, &channel_);
  thread_ = std::jthread([this](const std::stop_token& done) { keep_watch(done); });
}

void Watch::listen(const Machines::Listener& listener) {
  const std::lock_guard lock(mutex_);
  listener_ = listener;
}

void Watch::hear_signals(const std::function<void(int)>& hear) {
  const std::lock_guard lock(mutex_);
  hear_ = hear;
}

void Watch::fail(int status, const std::string& cause) {
  if (machines_.leads()) end(status, cause);
  send(cause, 0, status, channel_);
  std::this_thread::sleep_for(Seconds(std::min(patience_, 10.0)));
  end(status, cause);
}

void Watch::keep_watch(const std::stop_token& done) {
  constexpr double tick = 0.1;
  const int64_t ticks_between_signs = std::clamp<int64_t>(std::llround(patience_ / tick / 10), 1, 50);
  std::vector<double> silences(machines_.count());
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  int passed_on = 0;
  // Silence is counted in ticks, so that a run that is suspended as a whole goes on afterwards.
  for (int64_t ticks = 0; !done.stop_requested(); ++ticks) {
    read_messages(silences);
    const int signal = passed_on == 0 ? passed_on = signal_ : 0;
    for (int rank = machines_.leads() ? 1 : 0; rank < (machines_.leads() ? machines_.count() : 1); ++rank) {
      if (ticks % ticks_between_signs == 0) send("", rank, 0, channel_);
      if (signal != 0) send("", rank, signal_tags + signal, channel_);
      silences[rank] += tick;
      if (silences[rank] <= patience_) continue;
      end(1, machines_.name(rank) + " has been silent for " + std::to_string(std::llround(patience_)) +
                 " s: it has died or stopped, or the network has.\n  Start the run again to resume. resources.timeout "
                 "sets that time.");
    }
    sleeper.wait_for(lock, done, Seconds(tick), [] { return false; });
  }
}

void Watch::read_messages(std::vector<double>& silences) {
  // A probe that finds nothing may itself bring messages in, and Open MPI looks at its sockets only now and then.
  for (int misses = 0; misses < 16;) {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, channel_, &found, &status);
    misses = found != 0 ? 0 : misses + 1;
    if (found == 0) continue;
    int size = 0;
    MPI_Get_count(&status, MPI_CHAR, &size);
    std::string text(size, '\0');
    MPI_Recv(text.data(), size, MPI_CHAR, status.MPI_SOURCE, status.MPI_TAG, channel_, MPI_STATUS_IGNORE);
    if (status.MPI_TAG > signal_tags) {
      const std::lock_guard lock(mutex_);
      if (hear_) hear_(status.MPI_TAG - signal_tags);
    } else if (status.MPI_TAG != 0) {
      end(status.MPI_TAG, machines_.name(status.MPI_SOURCE) + ": " + text);
    }
    silences[status.MPI_SOURCE] = 0;
  }
}

void Watch::end(int status, const std::string& message) {
  const std::lock_guard lock(mutex_);  // The lock is never released, so only the first cause is reported.
  if (listener_) {
    listener_(message);
  } else {
    std::fprintf(stderr, "error: %s\n", message.c_str());
  }
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace flowtrain::gpu::mpi
