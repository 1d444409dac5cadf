#include "nodes/corpus/remote/unranged_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "graph/buffer.h"
#include "nodes/corpus/remote/download.h"
#include "nodes/corpus/remote/remote_file.h"
#include "nodes/corpus/source/local_files.h"

namespace flowtrain::remote {
namespace {

class UnrangedFile final : public RemoteFile {
 public:
  UnrangedFile(Server& server, const Object& object) : RemoteFile(server, object, ReadOptions::least_memory) {}

  void expect_whole_read() override {
    whole_ = true;
    // A large file's connection would sit idle until its turn.
    if (size() > 0 && size() <= options_.memory / 4) start_over();
  }

 private:
  size_t fetch(uint64_t offset, std::span<char> bytes) const override {
    const Turn turn(*this);
    if (!download_) start_over();
    if (!copy_ && offset < released_) {
      // One return to the start is how a compressed tar is read after its listing.
      if (offset > 0 || std::exchange(has_rewound_, true)) begin_copy();
      start_over();
    }
    if (!copy_) return stream(offset, bytes);
    extend_copy(offset + bytes.size());
    return copy_->read_at(offset, bytes);
  }

  /// Lets one reader in at a time. Unlike a lock, it may be held by a fiber that waits.
  class Turn {
   public:
    explicit Turn(const UnrangedFile& file) : file_(file) {
      std::unique_lock lock(file.mutex_);
      file.freed_.wait(lock, file.options_.stop, [&] { return !file.busy_; });
      if (std::exchange(file.busy_, true)) throw graph::Stopped();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(file_.mutex_);
      file_.busy_ = false;
      file_.freed_.notify_all();
    }

   private:
    const UnrangedFile& file_;
  };

  void start_over() const {
    download_.reset();
    download_.emplace(server_, object_, 0, size(), BytesPool(std::min<uint64_t>(size(), options_.memory)).take());
    released_ = 0;
  }

  /// A quarter of the memory keeps what was read last, for short steps back.
  size_t stream(uint64_t offset, std::span<char> bytes) const {
    const size_t quarter = options_.memory / 4;
    for (size_t done = 0; done < bytes.size(); done += quarter) {
      const uint64_t at = offset + done;
      if (size() > options_.memory) released_ = std::max(released_, at - std::min<uint64_t>(at, quarter));
      download_->release(released_);
      download_->read(at, bytes.subspan(done, std::min(quarter, bytes.size() - done)), options_.stop);
    }
    return bytes.size();
  }

  void begin_copy() const try {
    const std::string folder = environment_variable("TMPDIR");
    copy_.emplace(LocalFile::Temporary{}, folder.empty() ? "/tmp" : folder);
  } catch (const std::system_error& error) {
    fail_to_copy(error);
  }

  void extend_copy(uint64_t end) const try {
    for (std::string piece; copied_ < end; copied_ += piece.size()) {
      piece.resize(std::min<uint64_t>(64 << 10, size() - copied_));
      stream(copied_, piece);
      copy_->append(piece);
    }
  } catch (const std::system_error& error) {
    fail_to_copy(error);
  }

  [[noreturn]] void fail_to_copy(const std::system_error& error) const {
    throw std::runtime_error(fmt::format(
        "{} needs a temporary copy, since its server has no ranges: {}.\n  Set TMPDIR to a folder with room.",
        object_.name, error.what()));
  }

  mutable std::mutex mutex_;
  mutable graph::Condition freed_;
  mutable bool busy_ = false;

  mutable std::optional<Download> download_;
  mutable uint64_t released_ = 0;  ///< The download no longer has the bytes before this offset.
  mutable bool has_rewound_ = false;
  mutable std::optional<LocalFile> copy_;
  mutable uint64_t copied_ = 0;
};

}  // namespace

std::unique_ptr<StoredFile> open_unranged(Server& server, const Object& object) {
  return std::make_unique<UnrangedFile>(server, object);
}

}  // namespace flowtrain::remote
