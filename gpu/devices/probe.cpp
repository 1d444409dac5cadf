#include "gpu/devices/probe.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <system_error>

#include "gpu/plugin_folder.h"

namespace flowtrain::gpu {
namespace {

using Clock = std::chrono::steady_clock;

int time_limit() {
  const char* text = std::getenv("FLOWTRAIN_CHECK_SECONDS");
  if (text == nullptr) return 120;
  char* end = nullptr;
  const long seconds = std::strtol(text, &end, 10);
  if (*end != '\0' || seconds < 1 || seconds > 86400) {
    throw std::runtime_error(
        fmt::format("FLOWTRAIN_CHECK_SECONDS is \"{}\". Give a whole number from 1 to 86400.", text));
  }
  return static_cast<int>(seconds);
}

/// A process whose output and errors we read. It does not outlive this object.
class ProbeProcess {
 public:
  explicit ProbeProcess(std::vector<std::string> arguments) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
    output_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    std::vector<char*> pointers(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();
    const int error = posix_spawn(&id_, pointers[0], &actions, nullptr, pointers.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error == 0) return;
    close(output_);
    throw std::system_error(error, std::generic_category(), "cannot start " + arguments[0]);
  }
  ProbeProcess(const ProbeProcess&) = delete;
  ProbeProcess& operator=(const ProbeProcess&) = delete;
  ~ProbeProcess() {
    end();
    close(output_);
  }

  /// None at the end of its output, or at the deadline.
  std::optional<std::string> next_line(Clock::time_point deadline) {
    while (unread_.find('\n') == std::string::npos) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
      if (left <= 0) return std::nullopt;
      pollfd waiting{.fd = output_, .events = POLLIN};
      if (poll(&waiting, 1, static_cast<int>(left)) <= 0) continue;
      std::array<char, 4096> bytes{};
      const ssize_t count = read(output_, bytes.data(), bytes.size());
      if (count <= 0) return std::nullopt;
      unread_.append(bytes.data(), count);
    }
    std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

  /// Kills it if it still runs, and says how it ended.
  std::string end() {
    if (id_ == 0) return "";
    kill(id_, SIGKILL);
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
    }
    id_ = 0;
    return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
  std::string unread_;
};

CheckResult await_verdict(ProbeProcess& child, const std::string& check, int seconds) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(seconds);
  std::string last_words;
  while (const std::optional<std::string> line = child.next_line(deadline)) {
    if (line->starts_with(passed_mark)) return {check, true, line->substr(passed_mark.size())};
    if (line->starts_with(unused_mark)) return {check, true, line->substr(unused_mark.size()), true};
    if (line->starts_with(failed_mark)) return {check, false, line->substr(failed_mark.size())};
    if (!line->empty()) last_words = ": " + *line;
  }
  if (Clock::now() >= deadline) return {check, false, fmt::format("it did not finish in {} s", seconds)};
  return {check, false, fmt::format("it crashed ({}){}", child.end(), last_words)};
}

}  // namespace

std::vector<std::string> ProbeRequest::to_arguments() const {
  const JobShapes job = shapes.value_or(JobShapes{});
  std::vector<std::string> arguments;
  for (const int64_t number : std::initializer_list<int64_t>{
           device, static_cast<int64_t>(type), job.vocabulary, job.dim, job.heads, job.ffn,
           static_cast<int64_t>(job.activation), job.length, job.tokens, job.has_source ? 1 : 0, job.kv_heads,
           job.bias ? 1 : 0, static_cast<int64_t>(job.kind), job.head_dim, job.output_bias ? 1 : 0,
           job.equal_lengths ? 1 : 0, std::ssize(job.features)}) {
    arguments.push_back(std::to_string(number));
  }
  arguments.insert(arguments.end(), job.features.begin(), job.features.end());
  arguments.insert(arguments.end(), checks.begin(), checks.end());
  return arguments;
}

ProbeRequest ProbeRequest::from_arguments(const std::vector<std::string>& arguments) {
  size_t used = 0;
  const auto next = [&]() -> int64_t { return std::stoll(arguments.at(used++)); };
  ProbeRequest request{static_cast<int>(next()), static_cast<DType>(next())};
  JobShapes job{next(), next(), next(), next(), static_cast<Activation>(next()), next(), next(), next() != 0};
  job.kv_heads = next();
  job.bias = next() != 0;
  job.kind = static_cast<ModelConfig::Kind>(next());
  job.head_dim = next();
  job.output_bias = next() != 0;
  job.equal_lengths = next() != 0;
  for (int64_t left = next(); left > 0; --left) job.features.push_back(arguments.at(used++));
  if (job.dim != 0) request.shapes = job;
  request.checks.assign(arguments.begin() + static_cast<ptrdiff_t>(used), arguments.end());
  return request;
}

std::vector<CheckResult> run_probe(ProbeRequest request) {
  const int seconds = time_limit();
  std::vector<CheckResult> verdicts;
  while (!request.checks.empty()) {
    if (!verdicts.empty() && verdicts.back().check == plain_check) break;  // The twins are wrong.
    std::vector<std::string> arguments = request.to_arguments();
    arguments.insert(arguments.begin(), plugin_folder() / "flowtrain-probe");
    ProbeProcess child(std::move(arguments));
    do {
      verdicts.push_back(await_verdict(child, request.checks.front(), seconds));
      request.checks.erase(request.checks.begin());
    } while (verdicts.back().passed && !request.checks.empty());
  }
  return verdicts;
}

}  // namespace flowtrain::gpu
