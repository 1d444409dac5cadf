#include "nodes/corpus/scratch/scratch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "graph/drawing.h"
#include "nodes/common/io/disk.h"
#include "nodes/corpus/scratch/shared_file.h"

namespace flowtrain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".scratch";
constexpr std::string_view way_to_room = "Make room there, or name another folder in resources.scratch, and run again.";

[[noreturn]] void cannot_write(const Path& folder, int cause) {
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  throw std::runtime_error(fmt::format("cannot write scratch in {}: {}.\n  {}", folder.string(),
                                       std::generic_category().message(cause),
                                       full ? way_to_room : "Name another folder in resources.scratch."));
}

}  // namespace

ScratchDamaged::ScratchDamaged(const Path& folder)
    : std::runtime_error(fmt::format("the scratch in {} does not read back as it was written.\n  Check that disk, or "
                                     "name another folder in resources.scratch.",
                                     folder.string())) {}

ScratchFile::ScratchFile(int descriptor, Path folder, Path path, bool unfinished)
    : descriptor_(descriptor),
      folder_(std::move(folder)),
      path_(std::move(path)),
      unfinished_(unfinished),
      size_(std::max<off_t>(0, ::lseek(descriptor_, 0, SEEK_END))) {}

ScratchFile::ScratchFile(std::shared_ptr<SharedFile> shared, Path folder)
    : folder_(std::move(folder)), shared_(std::move(shared)) {}

ScratchFile::ScratchFile(ScratchFile&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      folder_(std::move(other.folder_)),
      path_(std::move(other.path_)),
      unfinished_(std::exchange(other.unfinished_, false)),
      shared_(std::move(other.shared_)),
      extents_(std::move(other.extents_)),
      size_(other.size_) {}

ScratchFile& ScratchFile::operator=(ScratchFile other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  folder_.swap(other.folder_);
  path_.swap(other.path_);
  std::swap(unfinished_, other.unfinished_);
  shared_.swap(other.shared_);
  extents_.swap(other.extents_);
  size_ = other.size_;
  return *this;
}

ScratchFile::~ScratchFile() {
  if (unfinished_) ::unlink(path_.c_str());
  if (descriptor_ >= 0) ::close(descriptor_);
  if (shared_) shared_->take_back(extents_);
}

void ScratchFile::complete() {
  unfinished_ = false;
  release_if_scarce();
}

void ScratchFile::release_if_scarce() {
  if (!path_.empty() && descriptors_are_scarce(descriptor_)) ::close(std::exchange(descriptor_, -1));
}

std::pair<uint64_t, size_t> ScratchFile::locate(uint64_t offset, size_t wanted) const {
  if (!shared_) return {offset, wanted};
  const uint64_t within = offset % SharedFile::extent_bytes;
  return {extents_[offset / SharedFile::extent_bytes] + within,
          std::min<uint64_t>(wanted, SharedFile::extent_bytes - within)};
}

void ScratchFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    if (shared_ && size_ == extents_.size() * SharedFile::extent_bytes) extents_.push_back(shared_->lend());
    const auto [place, count] = locate(size_, bytes.size());
    const ssize_t written = TEMP_FAILURE_RETRY(
        ::pwrite(shared_ ? shared_->descriptor() : descriptor_, bytes.data(), count, static_cast<off_t>(place)));
    if (written < 0) cannot_write(folder_, errno);
    bytes.remove_prefix(written);
    size_ += written;
  }
}

void ScratchFile::read(uint64_t offset, std::span<char> bytes) const {
  if (offset > size_ || bytes.size() > size_ - offset) throw ScratchDamaged(folder_);
  if (!shared_ && descriptor_ < 0) {
    // Another file in its place would fail the checksums.
    const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) throw ScratchDamaged(folder_);
    return ScratchFile(descriptor, folder_, {}, false).read(offset, bytes);
  }
  while (!bytes.empty()) {
    const auto [place, count] = locate(offset, bytes.size());
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(shared_ ? shared_->descriptor() : descriptor_, bytes.data(), count, static_cast<off_t>(place)));
    if (got <= 0) throw ScratchDamaged(folder_);
    bytes = bytes.subspan(got);
    offset += got;
  }
}

ScratchFile Scratch::temporary() const {
  make_folder();
  int descriptor = ::open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor < 0) {
    // Some network file systems cannot make a file with no name.
    std::string name = folder_ / "flowtrain-XXXXXX";
    descriptor = ::mkostemp(name.data(), O_CLOEXEC);
    if (descriptor < 0) cannot_write(folder_, errno);
    ::unlink(name.c_str());
  }
  if (!descriptors_are_scarce(descriptor)) return {descriptor, folder_, {}, false};
  // The first caller to find descriptors scarce shares its file with all later callers.
  std::shared_ptr<SharedFile> shared = std::make_shared<SharedFile>(descriptor);
  const std::lock_guard lock(sharing_->mutex);
  if (std::shared_ptr<SharedFile> earlier = sharing_->file.lock()) shared = std::move(earlier);
  sharing_->file = shared;
  return {shared, folder_};
}

ScratchFile Scratch::create(const std::string& name) const {
  make_folder();
  remove(name);
  const Path path = path_of(name);
  const int descriptor = ::open(path.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor < 0) cannot_write(folder_, errno);
  return {descriptor, folder_, path, true};
}

std::optional<ScratchFile> Scratch::open(const std::string& name, bool outlives_name) const {
  const int descriptor = ::open(path_of(name).c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  ScratchFile file(descriptor, folder_, path_of(name), false);
  if (!outlives_name) file.release_if_scarce();
  return file;
}

void Scratch::remove(const std::string& name) const { ::unlink(path_of(name).c_str()); }

void Scratch::clear() const {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    if (entry.path().extension() == extension) ::unlink(entry.path().c_str());
  }
  ::rmdir(folder_.c_str());
}

uint64_t Scratch::free_bytes() const { return disk_of(folder_).free_bytes; }

bool Scratch::is_memory() const { return disk_of(folder_).is_memory; }

void Scratch::require_room(uint64_t bytes, const std::string& purpose) const {
  const uint64_t free = free_bytes();
  if (bytes <= free) return;
  throw std::runtime_error(fmt::format("{} needs about {} of scratch, but {} has only {} free.\n  {}", purpose,
                                       graph::format_bytes(bytes), folder_.string(), graph::format_bytes(free),
                                       way_to_room));
}

void Scratch::make_folder() const {
  std::error_code failure;
  fs::create_directories(folder_, failure);
  if (failure) cannot_write(folder_, failure.value());
}

Path Scratch::path_of(const std::string& name) const { return folder_ / (name + std::string(extension)); }

}  // namespace flowtrain
