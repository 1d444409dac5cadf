// Preloaded into the program, it stands for a file system with no links and no locks, as some clusters and removable
// disks have.

#include <cerrno>

namespace {

int refuse(int cause) {
  errno = cause;
  return -1;
}

}  // namespace

extern "C" {
int symlink(const char* /*target*/, const char* /*path*/) { return refuse(EPERM); }
int link(const char* /*target*/, const char* /*path*/) { return refuse(EPERM); }
int flock(int /*descriptor*/, int /*operation*/) { return refuse(ENOSYS); }
}
