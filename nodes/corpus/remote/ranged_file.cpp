#include "nodes/corpus/remote/ranged_file.h"

#include <algorithm>
#include <list>

#include "nodes/corpus/remote/download.h"
#include "nodes/corpus/remote/remote_file.h"

namespace flowtrain::remote {
namespace {

/// A request for less would take as long.
constexpr uint64_t shortest_part = 64 << 10;
/// So many of the longest parts fill a file's memory, and each has a connection of its own.
constexpr uint64_t parts_at_once = 4;
constexpr size_t most_parts = 64;
/// A part that was fetched ahead, and that so many reads have not had in view, was left behind by a jump.
constexpr uint64_t reads_until_stale = 32;

class RangedFile final : public RemoteFile {
 public:
  RangedFile(Server& server, const Object& object) : RemoteFile(server, object, 4 << 20) {}

  void expect_whole_read() override {
    whole_ = true;
    if (size() > options_.memory) pool_.emplace(longest_part());
    if (size() > 0) add(0, longest_part(), 0);
  }

 private:
  size_t fetch(uint64_t offset, std::span<char> bytes) const override {
    for (size_t done = 0; done < bytes.size();) {
      const std::shared_ptr<Download> download = download_at(offset + done, bytes.size() - done);
      const size_t count = std::min<uint64_t>(bytes.size() - done, download->end() - (offset + done));
      download->read(offset + done, bytes.subspan(done, count), options_.stop);
      done += count;
    }
    return bytes.size();
  }

  struct Part {
    uint64_t start() const { return download->start(); }
    uint64_t end() const { return download->end(); }

    std::shared_ptr<Download> download;
    uint64_t run = 0;      ///< How many bytes before it were fetched in a row.
    bool reached = false;  ///< Some of it has been read, so it is no longer ahead.
    uint64_t seen = 0;     ///< The number of the last read that had it in view.
  };
  using Parts = std::list<Part>;

  uint64_t longest_part() const { return options_.memory / parts_at_once; }

  /// Returns the download that has the byte at `offset`, and begins those that a read of `wanted` bytes calls for.
  std::shared_ptr<Download> download_at(uint64_t offset, uint64_t wanted) const {
    const std::lock_guard lock(mutex_);
    ++reads_;
    auto part = holder_of(offset);
    // What failed while it was ahead gets another chance, since the server may be back by now.
    if (part != parts_.end() && !part->reached && part->download->failed()) {
      parts_.erase(part);
      part = parts_.end();
    }
    if (part == parts_.end()) {
      const uint64_t run = run_before(offset);
      const uint64_t length = length_for(std::max(wanted, run));
      while (!fits(length)) {
        if (!drop_one_behind(parts_.end())) parts_.pop_front();
      }
      part = add(offset, length, run);
    }
    part->reached = true;
    parts_.splice(parts_.end(), parts_, part);
    // As a disk's cache does, it looks as far ahead as the reading has gone in a row.
    const uint64_t run = part->run + offset - part->start();
    const uint64_t stride = run < shortest_part ? 0 : run;
    fetch_ahead(part, whole_ ? size() : offset + std::max(wanted, stride), stride);
    return part->download;
  }

  /// Begins the parts up to `horizon` that there is room for. Each is `stride` bytes long at least, if a part may be.
  void fetch_ahead(Parts::iterator current, uint64_t horizon, uint64_t stride) const {
    horizon = std::min(horizon, size());
    for (uint64_t at = current->end(); at < horizon;) {
      auto part = holder_of(at);
      if (part == parts_.end()) {
        const uint64_t length = std::min(length_for(std::max(horizon - at, stride)), size() - at);
        while (!fits(length)) {
          if (!drop_one_behind(current)) return;
        }
        part = add(at, length, current->run + at - current->start());
      }
      part->seen = reads_;
      at = part->end();
    }
  }

  uint64_t length_for(uint64_t wanted) const { return std::clamp(wanted, shortest_part, longest_part()); }

  Parts::iterator holder_of(uint64_t offset) const {
    return std::ranges::find_if(parts_,
                                [&](const Part& part) { return part.start() <= offset && offset < part.end(); });
  }

  /// A short gap, such as a small member that an archive's reader skips, does not end a run.
  uint64_t run_before(uint64_t offset) const {
    for (const Part& part : parts_) {
      if (part.end() <= offset && offset - part.end() < shortest_part) return part.run + part.end() - part.start();
    }
    return 0;
  }

  bool fits(uint64_t length) const {
    for (const Part& part : parts_) length += part.end() - part.start();
    return length <= options_.memory && parts_.size() < most_parts;
  }

  /// Drops the oldest part that is no longer ahead of a reader, other than `kept` and those that threads are reading.
  bool drop_one_behind(Parts::iterator kept) const {
    const auto part = std::ranges::find_if(parts_, [&](const Part& each) {
      return (each.reached || reads_ - each.seen > reads_until_stale) && each.download.use_count() == 1;
    });
    if (part == parts_.end() || part == kept) return false;
    parts_.erase(part);
    return true;
  }

  /// The new part ends early where the file does, or where another part begins.
  Parts::iterator add(uint64_t start, uint64_t length, uint64_t run) const {
    uint64_t end = std::min(start + length, size());
    for (const Part& part : parts_) {
      if (part.start() > start) end = std::min(end, part.start());
    }
    Bytes memory = pool_ ? pool_->take() : BytesPool(end - start).take();
    return parts_.insert(parts_.end(),
                         {std::make_shared<Download>(server_, object_, start, end, std::move(memory)), run});
  }

  std::optional<BytesPool> pool_;  ///< The parts of a large file that is read whole reuse their memory.
  mutable std::mutex mutex_;
  mutable uint64_t reads_ = 0;
  mutable Parts parts_;  ///< The most recently used comes last.
};

}  // namespace

std::unique_ptr<StoredFile> open_ranged(Server& server, const Object& object) {
  return std::make_unique<RangedFile>(server, object);
}

}  // namespace flowtrain::remote
