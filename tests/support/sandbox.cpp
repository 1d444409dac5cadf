#include "tests/support/sandbox.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace flowtrain::test {
namespace {

namespace fs = std::filesystem;

std::string content_of(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

std::string captured(const fs::path& path) { return fs::is_regular_file(path) ? content_of(path) : ""; }

}  // namespace

Process::Process(const Words& command, const Environment& environment, const fs::path& folder, fs::path out,
                 fs::path err)
    : out_(std::move(out)), err_(std::move(err)) {
  Words words{"env", "CUDA_VISIBLE_DEVICES="};  // Where there is a GPU, "auto" must still mean the CPU.
  for (const auto& [name, value] : environment) words.emplace_back(name).append("=").append(value);
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out_.c_str(), O_WRONLY | O_CREAT | O_NOCTTY, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err_.c_str(), O_WRONLY | O_CREAT | O_NOCTTY, 0600);
  const int failure = posix_spawnp(&id_, "env", &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw std::system_error(failure, std::generic_category(), "cannot start " + command[0]);
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::await(const std::function<bool()>& condition) const {
  while (!condition()) {
    siginfo_t ended{};
    waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0 && !condition()) throw std::runtime_error("the program ended too soon:\n" + log());
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void Process::await_log(const std::string& text) const {
  await([&] { return log().find(text) != std::string::npos; });
}

std::string Process::log() const { return captured(err_); }

void Process::signal(int number) const {
  if (id_ != 0) kill(id_, number);
}

Outcome Process::wait() {
  int status = 0;
  rusage usage{};
  wait4(std::exchange(id_, 0), &status, 0, &usage);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), captured(out_), log(), usage.ru_maxrss << 10};
}

Sandbox::Sandbox() {
  std::string name = fs::temp_directory_path() / "flowtrain-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  root_ = fs::canonical(name);
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

fs::path Sandbox::write(const std::string& name, const std::string& content) const {
  fs::create_directories(path(name).parent_path());
  if (!(std::ofstream(path(name), std::ios::binary) << content)) throw std::runtime_error("cannot write " + name);
  return path(name);
}

std::string Sandbox::read(const std::string& name) const { return content_of(path(name)); }

Words Sandbox::list(const std::string& name) const {
  Words names;
  for (const fs::directory_entry& entry : fs::directory_iterator(path(name))) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

Process Sandbox::spawn(const Words& command, const Environment& environment) const {
  const std::string number = std::to_string(++processes_);
  return {command, environment, root_, path(".out" + number), path(".err" + number)};
}

Process Sandbox::start(const Words& arguments, const Environment& environment) const {
  Words command{program_path()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return spawn(command, environment);
}

Outcome Sandbox::run(const Words& arguments, const Environment& environment) const {
  return start(arguments, environment).wait();
}

Outcome Sandbox::succeed(const Words& arguments, const Environment& environment) const {
  Outcome outcome = run(arguments, environment);
  if (outcome.status != 0) throw std::runtime_error("exit " + std::to_string(outcome.status) + ":\n" + outcome.err);
  return outcome;
}

Outcome Sandbox::shell(const std::string& line) const {
  return spawn({"bash", "-o", "pipefail", "-c", line}, {{"FLOWTRAIN", program_path()}}).wait();
}

std::vector<Json> Sandbox::metrics(const std::string& event, const std::string& output) const {
  std::vector<Json> found;
  for (const std::string& line : lines_of(read(output + "/metrics.jsonl"))) {
    Json entry = Json::parse(line);
    if (event.empty() || entry.at("event") == event) found.push_back(std::move(entry));
  }
  return found;
}

int Sandbox::newest_step(const std::string& output) const {
  int newest = 0;
  if (!exists(output + "/checkpoints")) return newest;
  for (const std::string& name : list(output + "/checkpoints")) {
    if (name.starts_with("step-")) newest = std::max(newest, std::stoi(name.substr(5)));
  }
  return newest;
}

testing::AssertionResult trained_alike(const Sandbox& sandbox, const std::string& output, const std::string& other,
                                       double tolerance) {
  const std::vector<Json> ours = sandbox.metrics("", output);
  const std::vector<Json> theirs = sandbox.metrics("", other);
  if (sandbox.report(output)["data_digest"] != sandbox.report(other)["data_digest"] || ours.size() != theirs.size() ||
      ours.size() < 3) {
    return testing::AssertionFailure() << output << " has other batches or lines than " << other;
  }
  for (size_t line = 0; line < ours.size(); ++line) {
    if (std::abs(ours[line].value("loss", 1.0) / theirs[line].value("loss", 1.0) - 1) <= tolerance) continue;
    return testing::AssertionFailure() << output << " has " << ours[line] << ", and " << other << " has "
                                       << theirs[line];
  }
  return testing::AssertionSuccess();
}

fs::path program_path() { return FLOWTRAIN_PROGRAM; }

fs::path source_path(const std::string& name) { return fs::path(FLOWTRAIN_SOURCE) / name; }

Words with_settings(Words command, const Words& settings) {
  for (const std::string& setting : settings) command.insert(command.end(), {"--set", setting});
  return command;
}

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

testing::AssertionResult mentions(const std::string& text, const Words& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos)
      return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult fails_with(const Outcome& outcome, int status, const Words& parts) {
  if (outcome.status == status) return mentions(outcome.err, parts);
  return testing::AssertionFailure() << "exit " << outcome.status << ", not " << status << ":\n" << outcome.err;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace flowtrain::test
