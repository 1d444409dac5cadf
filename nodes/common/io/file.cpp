#include "nodes/common/io/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <tuple>
#include <utility>

#include "graph/drawing.h"
#include "nodes/common/log.h"

namespace flowtrain {
namespace {

/// How a file system says that it lacks a feature. The kernel's own ENOTSUPP, 524, leaks from some.
bool is_unsupported(int cause) { return cause == EINVAL || cause == ENOSYS || cause == EOPNOTSUPP || cause == 524; }

int flags_for(File::Mode mode) {
  if (mode == File::Mode::read) return O_RDONLY;
  return O_WRONLY | O_CREAT | (mode == File::Mode::append ? O_APPEND : O_TRUNC);
}

}  // namespace

File::File(Path path, Mode mode)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags_for(mode) | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail(mode == Mode::read ? "read" : "write");
}

File::File(Path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {
  if (descriptor_ < 0) fail("open");
}

File File::standard_output() { return {"standard output", ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)}; }

File File::stream(const Path& path) {
  const int descriptor = path.parent_path() == "/dev/fd"
                             ? ::fcntl(std::stoi(path.filename()), F_DUPFD_CLOEXEC, 0)
                             : ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  // A larger pipe wakes both of its ends less often. If the system refuses to enlarge it, the small pipe still works.
  if (descriptor >= 0) ::fcntl(descriptor, F_SETPIPE_SZ, 1 << 20);
  return {path, descriptor};
}

File File::temporary(const Path& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string name = folder / "flowtrain-XXXXXX";
  Path description = "a temporary file in " + folder.string();
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor >= 0) ::unlink(name.c_str());
  return {std::move(description), descriptor};
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::string File::read(size_t most) {
  std::string bytes(most, '\0');
  size_t filled = 0;
  while (filled < most) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(descriptor_, bytes.data() + filled, most - filled));
    if (got < 0) fail("read");
    if (got == 0) break;
    filled += got;
  }
  bytes.resize(filled);
  return bytes;
}

size_t File::read_at(uint64_t offset, std::span<char> bytes) const {
  if (descriptor_ < 0) {
    const File again(path_, Mode::read);
    struct stat status{};
    if (::fstat(again.descriptor_, &status) == 0 && status.st_ino == inode_) return again.read_at(offset, bytes);
    throw std::runtime_error(
        fmt::format("{} was replaced while the job was reading it.\n  Let whatever writes it finish, then run again.",
                    path_.string()));
  }
  size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(descriptor_, bytes.data() + filled, bytes.size() - filled, static_cast<off_t>(offset + filled)));
    if (got < 0) fail("read");
    if (got == 0) break;
    filled += got;
  }
  return filled;
}

std::optional<size_t> File::read_within(std::chrono::milliseconds time, std::span<char> bytes) {
  pollfd request{.fd = descriptor_, .events = POLLIN};
  const int ready = ::poll(&request, 1, static_cast<int>(time.count()));
  if (ready == 0) return std::nullopt;
  const ssize_t got = ready < 0 ? ready : ::read(descriptor_, bytes.data(), bytes.size());
  if (got >= 0) return got;
  if (errno != EINTR && errno != EAGAIN) fail("read");
  return std::nullopt;
}

void File::seek(uint64_t offset) {
  if (::lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) fail("seek in");
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) fail("write");
    bytes.remove_prefix(written);
  }
}

void File::truncate(uint64_t length) {
  if (::ftruncate(descriptor_, static_cast<off_t>(length)) != 0) fail("shorten");
}

void File::append_whole(std::string_view bytes, uint64_t& length) {
  try {
    write(bytes);
  } catch (const std::system_error&) {
    std::ignore = ::ftruncate(descriptor_, static_cast<off_t>(length));
    throw;
  }
  length += bytes.size();
}

void File::sync() {
  // Some file systems have nothing to sync, above all for a folder.
  if (::fsync(descriptor_) != 0 && !is_unsupported(errno)) fail("sync");
}

uint64_t File::size() const { return descriptor_ < 0 ? size_ : stamp().size; }

File::Stamp File::stamp() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("examine");
  return {static_cast<uint64_t>(status.st_size),
          std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec)};
}

std::shared_ptr<std::byte> File::map(uint64_t bytes) const {
  void* start = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { ::munmap(mapped, bytes); }};
}

bool File::try_lock() {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  const int cause = errno;
  if (cause == EWOULDBLOCK) return false;
  // NFS gives EBADF for a descriptor that is not open for writing, as a folder's never is.
  if (!is_unsupported(cause) && cause != ENOLCK && cause != EBADF) fail("lock");
  log::warning(fmt::format("cannot lock {} ({}), so nothing keeps a second flowtrain from writing there too",
                           path_.string(), std::generic_category().message(cause)));
  return true;
}

void File::release_if_scarce() {
  struct stat status{};
  if (!descriptors_are_scarce(descriptor_) || ::fstat(descriptor_, &status) != 0) return;
  inode_ = status.st_ino;
  size_ = status.st_size;
  ::close(std::exchange(descriptor_, -1));
}

void File::fail(std::string_view action) const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot {} {}", action, path_.string()));
}

std::string read_file(const Path& path, uint64_t most_bytes) {
  const auto check = [&](uint64_t size) {
    if (size <= most_bytes) return;
    throw FileTooLarge(
        fmt::format("{} is larger than {}, which is the limit for such a file.\n  Check that it is the right file.",
                    path.string(), graph::format_bytes(most_bytes)));
  };
  File file(path, File::Mode::read);
  check(file.size());
  std::string bytes = file.read(file.size());
  // A pipe has no size to go by.
  for (std::string more; !(more = file.read(65536)).empty(); check(bytes.size())) bytes += more;
  return bytes;
}

bool descriptors_are_scarce(int newest) {
  // The system gives out the lowest free number, so all below this one are in use.
  constexpr rlim_t plenty = 256;
  rlimit limit{plenty, plenty};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<rlim_t>(newest) >= std::min(plenty, limit.rlim_cur / 4);
}

void occupy_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(number, F_GETFD) < 0) ::open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace flowtrain
