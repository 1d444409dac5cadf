// This runs in a fork of a process with threads. glibc keeps malloc usable there, but nothing else that takes a lock
// may be called: no log, and no streams.

#include "nodes/common/process/keeper.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

namespace flowtrain {
namespace {

using Kind = KeeperNews::Kind;

void tell(int socket, KeeperNews news) { ::send(socket, &news, sizeof(news), MSG_NOSIGNAL); }

/// Returns the file's content, or an empty string if the file cannot be read.
std::string content_of(const std::string& path) {
  std::string content;
  const int file = ::open(path.c_str(), O_RDONLY);
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = ::read(file, buffer.data(), buffer.size())) > 0;)
    content.append(buffer.data(), count);
  ::close(file);
  return content;
}

[[noreturn]] void become_child(const KeeperOrders& orders, pid_t keeper, int failure) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != keeper) ::_exit(1);
  for (const int signal : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_DFL);
  // To a terminal its group is a background job, which these would stop for good when it writes or reads there.
  for (const int signal : {SIGTTOU, SIGTTIN}) std::signal(signal, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::dup2(orders.input, STDIN_FILENO);
  ::fcntl(STDIN_FILENO, F_SETFD, 0);
  if (orders.output != STDOUT_FILENO) ::dup2(orders.output, STDOUT_FILENO);
  ::execv(orders.program, orders.arguments);
  const int error = errno;
  ::_exit(::write(failure, &error, sizeof(error)) < 0 ? 126 : 127);
}

KeeperNews start_child(const KeeperOrders& orders) {
  std::array<int, 2> failure{};
  if (::pipe2(failure.data(), O_CLOEXEC) != 0) return {Kind::not_started, errno};
  const pid_t keeper = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return {Kind::not_started, errno};
  if (child == 0) become_child(orders, keeper, failure[1]);
  ::close(failure[1]);
  int error = 0;
  if (::read(failure[0], &error, sizeof(error)) <= 0) return {Kind::started, child};
  ::waitpid(child, nullptr, 0);
  return {Kind::not_started, error};
}

/// Renames this process, so that whoever kills flowtrain by its name or its command line spares the process that cleans
/// up.
void take_own_name() {
  constexpr std::string_view name = "pipe-keeper";
  ::prctl(PR_SET_NAME, name.data());
  const std::string command_line = content_of("/proc/self/cmdline");
  if (!command_line.starts_with(program_invocation_name)) return;
  std::fill_n(program_invocation_name, command_line.size(), '\0');
  name.copy(program_invocation_name, command_line.size() - 1);
}

/// Closes every descriptor but `kept`. It avoids closefrom, which the glibc of many clusters lacks.
void close_all_but(int kept) {
  DIR* files = ::opendir("/proc/self/fd");
  if (files == nullptr) {
    for (int file = static_cast<int>(::sysconf(_SC_OPEN_MAX)) - 1; file >= 0; --file) {
      if (file != kept) ::close(file);
    }
    return;
  }
  while (const dirent* entry = ::readdir(files)) {
    const int file = std::atoi(entry->d_name);
    if (entry->d_name[0] != '.' && file != kept && file != ::dirfd(files)) ::close(file);
  }
  ::closedir(files);
}

/// Kills this process's children, and returns whether any could be killed. A child keeps its id until it is reaped, so
/// no unrelated process is hit.
bool kill_children() {
  DIR* processes = ::opendir("/proc");
  if (processes == nullptr) return false;
  bool killed = false;
  while (const dirent* entry = ::readdir(processes)) {
    const pid_t id = std::atoi(entry->d_name);
    const std::string stat = id > 0 ? content_of("/proc/" + std::to_string(id) + "/stat") : "";
    const size_t name_end = stat.rfind(')');  // As in "12 (name) S 1 ...", where 1 is the parent.
    if (name_end == std::string::npos || std::atoi(&stat[name_end + 3]) != ::getpid()) continue;
    killed = ::kill(id, SIGKILL) == 0 || killed;
  }
  ::closedir(processes);
  return killed;
}

class Keeper {
 public:
  Keeper(int socket, pid_t child) : socket_(socket), child_(child), group_(child) {}

  /// Reaps children and forwards flowtrain's signals, until no descendant is left or flowtrain hangs up.
  void watch() {
    sigset_t deaths;
    sigemptyset(&deaths);
    sigaddset(&deaths, SIGCHLD);
    std::array<pollfd, 2> events{{{socket_, POLLIN}, {::signalfd(-1, &deaths, SFD_NONBLOCK), POLLIN}}};
    while (reap(WNOHANG)) {
      ::poll(events.data(), events.size(), -1);
      for (signalfd_siginfo death{}; ::read(events[1].fd, &death, sizeof(death)) > 0;) continue;
      if (events[0].revents == 0) continue;
      int signal = 0;
      if (::recv(socket_, &signal, sizeof(signal), 0) <= 0) return;
      signal_group(signal);
      signal_group(SIGCONT);  // A stopped process would not act on it.
    }
  }

  /// Kills all descendants, a generation at a time: the children of each process that dies become ours.
  void kill_all() {
    signal_group(SIGKILL);
    while (reap(WNOHANG) && kill_children()) reap(0);
  }

 private:
  void signal_group(int signal) const {
    if (group_ != 0) ::kill(-group_, signal);
  }

  /// Returns whether any child is left. Without WNOHANG, it first waits for one to end.
  bool reap(int flags) {
    int status = 0;
    pid_t ended = 0;
    for (; (ended = ::waitpid(-1, &status, flags)) > 0; flags = WNOHANG) {
      if (ended == child_) tell(socket_, {Kind::exited, status});
      if (ended == child_) child_ = 0;
      if (group_ != 0 && ::kill(-group_, 0) != 0 && errno == ESRCH) group_ = 0;
    }
    return ended == 0;
  }

  int socket_;
  pid_t child_;  ///< Becomes 0 once the child is reaped, as its id may then go to another process.
  pid_t group_;  ///< Becomes 0 once the process group is empty, as its id may then be reused.
};

}  // namespace

void become_keeper(const KeeperOrders& orders) {
  ::setpgid(0, 0);  // A signal to flowtrain's whole group must miss us.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the child's status would be lost.
  const KeeperNews news = start_child(orders);
  take_own_name();
  // If the keeper held its inherited descriptors, the pipe would never end, and the run's folder would stay locked.
  const int socket = ::dup2(orders.socket, 0);
  close_all_but(socket);
  tell(socket, news);
  if (news.kind == Kind::started) {
    Keeper keeper(socket, news.value);
    keeper.watch();
    keeper.kill_all();
  }
  ::_exit(0);
}

}  // namespace flowtrain
