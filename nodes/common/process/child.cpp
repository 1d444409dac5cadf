#include "nodes/common/process/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

#include "nodes/common/errors.h"
#include "nodes/common/text/terminal.h"
#include "nodes/common/text/utf8.h"

#include "nodes/common/process/keeper.h"

namespace flowtrain {
namespace {

/// The most that Linux gives without privileges. It lets a whole block go in one write.
constexpr int pipe_bytes = 1 << 20;

/// Returns a name such as " (SIGKILL)" for a signal that can end a process. The glibc of many clusters lacks
/// sigabbrev_np.
std::string signal_name(int signal) {
  static const std::map<int, const char*> names{
      {SIGHUP, "HUP"},       {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},       {SIGTRAP, "TRAP"},
      {SIGABRT, "ABRT"},     {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"},     {SIGUSR1, "USR1"},
      {SIGSEGV, "SEGV"},     {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"},     {SIGTERM, "TERM"},
      {SIGSTKFLT, "STKFLT"}, {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}, {SIGVTALRM, "VTALRM"}, {SIGPROF, "PROF"},
      {SIGPOLL, "POLL"},     {SIGPWR, "PWR"},   {SIGSYS, "SYS"}};
  const auto found = names.find(signal);
  return found == names.end() ? "" : fmt::format(" (SIG{})", found->second);
}

std::chrono::duration<double> duration_of(double seconds) {
  return std::chrono::duration<double>(std::min(seconds, 1e9));
}

[[noreturn]] void refuse_to_start(const std::string& role, const std::string& name, const std::string& cause) {
  throw UsageError(fmt::format("cannot start the {} {}: {}", role, toml_string(name), cause));
}

/// Why execv refused a file that is there, and that we may run.
std::string cause_of(int error, const Path& program) {
  if (error == ENOEXEC) {
    return "it is not a program for this machine, and has no #! line.\n  Add one, or name its interpreter first.";
  }
  if (error != ENOENT) return fmt::format("{}.", std::strerror(error));
  const std::string start = File(program, File::Mode::read).read(256);
  if (!start.starts_with("#!")) return "the loader that it was linked for is missing.\n  Build it for this system.";
  const std::string line = start.substr(0, start.find('\n'));
  return fmt::format("its first line, {}, names no program.\n  {}", toml_string(line),
                     line.ends_with('\r') ? "Save it with LF line ends." : "Mend that line, or install the program.");
}

std::optional<KeeperNews> receive(int socket) {
  KeeperNews news;
  ssize_t count = 0;
  // A reset says only that the keeper left with a signal of ours unread. Its own news is still to come.
  while ((count = ::recv(socket, &news, sizeof(news), 0)) < 0 && (errno == EINTR || errno == ECONNRESET)) continue;
  return count == sizeof(news) ? std::optional(news) : std::nullopt;
}

}  // namespace

Path find_program(const std::string& name, const std::string& role) {
  const bool searched = name.find('/') == std::string::npos;
  std::vector<Path> candidates;
  if (searched) {
    const char* folders = std::getenv("PATH");
    std::istringstream list(std::string(folders != nullptr ? folders : "/usr/local/bin:/usr/bin:/bin") + ':');
    for (std::string folder; std::getline(list, folder, ':');)
      candidates.push_back(Path(folder.empty() ? "." : folder) / name);
  } else {
    candidates.emplace_back(name);
  }
  std::error_code error;
  std::optional<Path> forbidden;
  for (const Path& path : candidates) {
    if (!std::filesystem::is_regular_file(path, error)) continue;
    if (::access(path.c_str(), X_OK) == 0) return path;
    if (!forbidden) forbidden = path;
  }
  if (forbidden)
    refuse_to_start(role, name,
                    fmt::format("permission denied.\n  Allow it with `chmod +x {}`.", shell_word(forbidden->string())));
  if (!searched && std::filesystem::is_directory(name, error))
    refuse_to_start(role, name, "it is a folder.\n  Name the program.");
  const std::string way_out =
      name.find(' ') != std::string::npos ? "No shell divides the command: give each argument as a word of its own."
      : !searched
          ? fmt::format("A relative path starts at the working folder, {}.", std::filesystem::current_path().string())
      : std::filesystem::is_regular_file(name, error)
          ? fmt::format("For the one in the working folder, write ./{}.", name)
          : "Install it, or give its path.";
  refuse_to_start(
      role, name,
      fmt::format("{}.\n  {}", searched ? "no such file is found in any folder of PATH" : error.message(), way_out));
}

std::string Child::Exit::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  return fmt::format("was killed by signal {}{}", signal, signal_name(signal));
}

void Child::Descriptor::reset(int number) {
  if (number_ >= 0) ::close(number_);
  number_ = number;
}

int Child::checked(int result, const char* action) const {
  if (result < 0)
    throw std::system_error(errno, std::generic_category(), fmt::format("the {}: cannot {}", role_, action));
  return result;
}

Child::Child(std::vector<std::string> command, Output output, std::string role) : role_(std::move(role)) {
  const Path program = find_program(command.at(0), role_);
  start_keeper(program, command, output);
  const std::optional<KeeperNews> news = receive(socket_.get());
  if (!news || news->kind == KeeperNews::Kind::not_started) {
    ::waitpid(keeper_, nullptr, 0);
    refuse_to_start(role_, command[0],
                    news ? cause_of(news->value, program) : "the process that starts it was killed.");
  }
  group_ = news->value;
  listener_ = std::thread([this] { listen(group_); });
}

Child::~Child() { kill(); }

void Child::start_keeper(const Path& program, std::vector<std::string>& command, Output output) {
  std::array<int, 2> ends{};
  Descriptor its_input;
  Descriptor its_socket;
  checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  its_input.reset(ends[0]);
  input_.reset(ends[1]);
  ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
  ::fcntl(input_.get(), F_SETPIPE_SZ, pipe_bytes);  // A smaller pipe is only slower.
  // The pipe is opened anew, since a duplicate descriptor would share O_NONBLOCK with the child's.
  const std::string far_end = fmt::format("/proc/self/fd/{}", its_input.get());
  unread_.reset(checked(::open(far_end.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "open its pipe in /proc"));
  checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  its_socket.reset(ends[0]);
  socket_.reset(ends[1]);

  Descriptor its_output;
  int written_to = output == Output::ours ? STDOUT_FILENO : STDERR_FILENO;
  if (output == Output::captured) {
    checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
    output_.reset(ends[0]);
    its_output.reset(ends[1]);
    written_to = ends[1];
    ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  }

  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  keeper_ = ::fork();
  if (keeper_ == 0) become_keeper({program.c_str(), arguments.data(), its_input.get(), its_socket.get(), written_to});
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  checked(keeper_, "make a process");
}

void Child::listen(pid_t child) {
  const std::optional<KeeperNews> news = receive(socket_.get());
  // With no news, someone has killed the keeper, and the kernel the child. Its group is all that we can still reach.
  if (!news) ::kill(-child, SIGKILL);
  const int status = news ? news->value : SIGKILL;
  {
    const std::lock_guard lock(mutex_);
    exit_ = WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{.code = WEXITSTATUS(status)};
  }
  ended_.request_stop();
  changed_.notify_all();

  while (::waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) continue;
  const std::lock_guard lock(mutex_);
  all_gone_ = true;
  changed_.notify_all();
}

size_t Child::write(std::string_view bytes, double seconds) {
  pollfd room{input_.get(), POLLOUT};
  ::poll(&room, 1, static_cast<int>(1000 * seconds));
  const ssize_t count = ::write(input_.get(), bytes.data(), std::min<size_t>(bytes.size(), pipe_bytes));
  return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : checked(static_cast<int>(count), "write to its pipe");
}

void Child::await_output(bool or_room, double seconds) const {
  std::array<pollfd, 2> ends{{{output_.get(), POLLIN}, {input_.get(), POLLOUT}}};
  ::poll(ends.data(), or_room ? 2 : 1, static_cast<int>(1000 * seconds));
}

bool Child::read(std::string& text) {
  if (output_.get() < 0) return false;
  std::array<char, 1 << 16> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init): the read fills it.
  const ssize_t count = ::read(output_.get(), bytes.data(), bytes.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  text.append(bytes.data(), checked(static_cast<int>(count), "read its output"));
  if (count == 0) output_.reset();
  return count > 0;
}

size_t Child::unread() const {
  int count = 0;
  checked(::ioctl(unread_.get(), FIONREAD, &count), "look into its pipe");
  return count;
}

size_t Child::take_back() {
  // One read takes all the bytes, so that the child cannot take some from the middle.
  std::string bytes(unread(), '\0');
  return std::max<ssize_t>(0, ::read(unread_.get(), bytes.data(), bytes.size()));
}

void Child::signal(int number) { ::send(socket_.get(), &number, sizeof(number), MSG_NOSIGNAL); }

bool Child::heeds_only_sigterm() const {
  // These constants index the fields that follow the name in /proc/PID/stat.
  constexpr size_t group = 2;
  constexpr size_t ignored = 30;
  constexpr size_t handled = 31;
  const auto has = [](const std::string& mask, int signal) { return (std::stoull(mask) >> (signal - 1) & 1) != 0; };
  std::error_code unreadable;
  for (const auto& process : std::filesystem::directory_iterator("/proc", unreadable)) {
    std::string line;
    std::getline(std::ifstream(process.path() / "stat"), line);
    std::istringstream rest(line.substr(line.rfind(')') + 1));
    const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});
    if (fields.size() <= handled || fields[group] != std::to_string(group_)) continue;
    if (has(fields[handled], SIGTERM) && !has(fields[handled], SIGINT) && !has(fields[ignored], SIGINT)) return true;
  }
  return false;
}

void Child::kill() {
  ::shutdown(socket_.get(), SHUT_WR);
  if (listener_.joinable()) listener_.join();
}

std::optional<Child::Exit> Child::await_exit(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, duration_of(seconds), [&] { return exit_.has_value(); });
  return exit_;
}

bool Child::await_descendants(double seconds) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, duration_of(seconds), [&] { return all_gone_; });
}

}  // namespace flowtrain
