#include "nodes/corpus/source/read.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <utility>

#include "nodes/common/log.h"

namespace flowtrain {
namespace {

using Clock = std::chrono::steady_clock;

/// How long a stream's bytes may wait for more to join them.
constexpr std::chrono::milliseconds patience{20};
/// About what the buffers of one connection to a server take.
constexpr uint64_t connection_bytes = 128 << 10;

class Reader {
 public:
  Reader(const Side& side, uint64_t epoch, const BytesPool& pool, const graph::Outlet<StoredChunk>& outlet)
      : side_(side),
        epoch_(epoch),
        pool_(pool),
        outlet_(outlet),
        options_{outlet.unwanted(), read_ahead_bytes(pool.size())},
        memory_(pool.take()) {
    for (const Input& input : side.files) total_bytes_ += input.size;
    if (total_bytes_ == 0) total_bytes_ = side.stored_bytes();
    if (!side.stream().empty()) total_bytes_ = 0;
  }

  bool run() && {
    for (size_t index = 0; open_ && index < side_.files.size(); ++index) {
      const Input& input = side_.files[index];
      if (input.stream) {
        read_stream(index);
      } else {
        read_file(index);
      }
      chunk_.ends_epoch = index + 1 == side_.files.size();
      if (chunk_.ends_epoch || alone_ || filled_ + chunk_.pieces.size() * name_bytes >= pool_.size() / 4) send();
    }
    return open_;
  }

 private:
  /// About what a file's name weighs downstream.
  static constexpr size_t name_bytes = 128;

  /// A file at an address that is being fetched before its turn.
  struct Upcoming {
    std::unique_ptr<StoredFile> file;
    uint64_t bytes = 0;  ///< About what it holds, with its connection.
  };

  std::unique_ptr<StoredFile> open_whole(const Input& input) const {
    std::unique_ptr<StoredFile> file = input.open(options_);
    if (!input.archive) file->expect_whole_read();
    return file;
  }

  /// Opens the file, and begins to fetch those after it, so that each does not wait for a round trip of its own.
  std::unique_ptr<StoredFile> open_file(size_t index) {
    constexpr size_t most_upcoming = 16;
    std::unique_ptr<StoredFile> file =
        upcoming_.empty() ? open_whole(side_.files[index]) : std::move(upcoming_[0].file);
    if (!upcoming_.empty()) {
      upcoming_bytes_ -= upcoming_[0].bytes;
      upcoming_.pop_front();
    }
    const uint64_t allowed = options_.memory / 4;
    for (size_t next = index + 1 + upcoming_.size(); next < side_.files.size(); ++next) {
      const Input& input = side_.files[next];
      const uint64_t bytes = std::min(input.size + connection_bytes, allowed);
      if (!input.remote || upcoming_.size() == most_upcoming || upcoming_bytes_ + bytes > allowed) break;
      upcoming_.push_back({open_whole(input), bytes});
      upcoming_bytes_ += bytes;
    }
    return file;
  }

  void read_file(size_t index) {
    const Input& input = side_.files[index];
    const std::unique_ptr<StoredFile> file = open_file(index);
    const uint64_t size = file->size();
    check_unchanged(index, size);
    alone_ = input.archive || size >= pool_.size() / 4;
    if (alone_) send();
    const double share = total_bytes_ == 0 ? 0 : static_cast<double>(size) / static_cast<double>(total_bytes_);
    for (uint64_t at = 0; open_; send()) {
      const uint64_t left = input.archive ? 0 : size - at;
      // Asking for one byte more than is left shows a file that has grown.
      const std::span<char> out = room().first(std::min<uint64_t>(room().size(), left + 1));
      const size_t count = input.archive ? 0 : file->read_at(at, out);
      if (count != std::min<uint64_t>(out.size(), left)) throw_changed(input);
      at += count;
      filled_ += count;
      chunk_.pieces.push_back({index, filled_, share, size, left < out.size()});
      if (chunk_.ends_task()) return;
    }
  }

  void check_unchanged(size_t index, uint64_t size) const {
    const Input& input = side_.files[index];
    const auto written = static_cast<int64_t>(input.source->find(input.path).value_or(Source::Status()).version);
    const FileCache::Stamp first = side_.cache->first_stamp(index, {size, written});
    if (first.size != size) throw_changed(input);
    if (first.written == written) return;
    const std::string message =
        input.path +
        " has been written to since it was first read. If its text has changed, the job stops at the end of this pass";
    if (side_.cache->is_news("written", message)) log::warning(message);
  }

  void read_stream(size_t index) {
    alone_ = true;
    send();
    const Input& input = side_.files[index];
    const std::unique_ptr<StreamedFile> file = input.source->open_stream(input.path);
    std::optional<Clock::time_point> deadline;  // Set while bytes may be waiting, here or in the next node.
    while ((open_ = open_ && !outlet_.unwanted().stop_requested())) {
      const std::optional<size_t> count = file->read_within(patience, room());
      filled_ += count.value_or(0);
      if (count && !deadline) deadline = Clock::now() + patience;
      const bool ended = count == 0;
      chunk_.paused = deadline && (!count || (!room().empty() && Clock::now() >= *deadline));
      if (!ended && !chunk_.paused && !room().empty()) continue;
      chunk_.pieces.push_back({.file = index, .end = filled_, .ends_file = ended});
      if (ended) return;
      const bool paused = chunk_.paused;
      send();
      deadline = paused ? std::nullopt : std::optional(Clock::now() + patience);
    }
  }

  std::span<char> room() const { return {memory_.data.get() + filled_, memory_.size - filled_}; }

  void send() {
    if (chunk_.pieces.empty() || !open_) return;
    chunk_.epoch = epoch_;
    chunk_.memory = filled_ < memory_.size / 2 ? Bytes::copy_of({memory_.data.get(), filled_})
                                               : std::exchange(memory_, pool_.take());
    filled_ = 0;
    open_ = outlet_.put(std::exchange(chunk_, {}));
  }

  [[noreturn]] static void throw_changed(const Input& input) {
    throw std::runtime_error(fmt::format(
        "{} changed size while the job was reading it.\n  Let whatever writes it finish, then run again.", input.path));
  }

  const Side& side_;
  uint64_t epoch_;
  const BytesPool& pool_;
  const graph::Outlet<StoredChunk>& outlet_;
  ReadOptions options_;
  std::deque<Upcoming> upcoming_;  ///< These are the files right after the current one, in order.
  uint64_t upcoming_bytes_ = 0;
  uint64_t total_bytes_ = 0;
  Bytes memory_;
  size_t filled_ = 0;
  StoredChunk chunk_;
  bool alone_ = false;  ///< The latest file is work enough for one worker, and shares no chunk.
  bool open_ = true;
};

}  // namespace

size_t read_ahead_bytes(size_t block_bytes) { return std::max(32 * block_bytes, ReadOptions::least_memory); }

uint64_t memory_to_fetch(const Side& side, size_t block_bytes, int workers) {
  uint64_t plain = 0;
  uint64_t archive = 0;
  const uint64_t ahead = read_ahead_bytes(block_bytes);
  for (const Input& input : side.files) {
    if (!input.remote) continue;
    const uint64_t bytes = std::min(input.size, ahead) + (input.size > ahead / 4 ? 4 : 1) * connection_bytes;
    uint64_t& most = input.archive ? archive : plain;
    most = std::max(most, bytes);
  }
  return plain + (plain > 0 && side.files.size() > 1 ? ahead / 4 : 0) + archive * workers;
}

bool read_side(const Side& side, uint64_t epoch, const BytesPool& pool, const graph::Outlet<StoredChunk>& outlet) try {
  return Reader(side, epoch, pool, outlet).run();
} catch (const graph::Stopped&) {
  if (!outlet.unwanted().stop_requested()) throw;
  return false;
}

}  // namespace flowtrain
