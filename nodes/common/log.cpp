#include "nodes/common/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "nodes/common/io/address.h"
#include "nodes/common/text/terminal.h"

namespace flowtrain::log {
namespace {

std::string as_one_message(std::string_view message) {
  std::string text;
  for (size_t at = 0; at < message.size(); ++at) {
    const bool poses = message[at] == '\n' && !message.substr(at + 1).starts_with("  ");
    text += poses ? "\\n" : message.substr(at, 1);
  }
  return text;
}

class Log {
 public:
  Log() : screen_("screen", std::make_shared<spdlog::sinks::stderr_sink_st>()), file_("file") {
    screen_.set_error_handler([](const std::string& /*cause*/) {});  // There is nowhere left to say it.
    file_.set_error_handler([this](const std::string& cause) { failure_ = cause; });
  }

  void write(Level level, std::string_view message, bool timed, bool on_screen) {
    const std::lock_guard lock(mutex_);
    if (!name_.empty() && level == Level::info) return;
    if (!least_) {
      const char* prefix = level == Level::info ? "" : level == Level::warning ? "warning: " : "error: ";
      emit(fmt::format("{}{}{}", prefix, name_, message), timed ? "%Y-%m-%d %T %v" : "%v", timed ? "%T %v" : "%v",
           on_screen);
    } else if (level >= *least_) {
      const char* name = level == Level::info ? "INFO" : level == Level::warning ? "WARNING" : "ERROR";
      const std::string pattern = fmt::format("[%Y-%m-%d %T] [Trainer] [{}] %v", name);
      for (size_t start = 0, end = 0; start < message.size(); start = end + 1) {
        end = std::min(message.find('\n', start), message.size());
        if (end > start) emit(message.substr(start, end - start), pattern, pattern, on_screen);
      }
    }
  }

  void imitate_opustrainer(Level least) {
    const std::lock_guard lock(mutex_);
    least_ = least;
  }

  void speak_as(const std::string& name) {
    const std::lock_guard lock(mutex_);
    name_ = name + ": ";
  }

  void progress(std::string text) {
    const std::lock_guard lock(mutex_);
    if (text.empty() && progress_.empty()) return;
    progress_ = std::move(text);
    draw(progress_);
  }

  void copy_to(const std::string& path) {
    const std::lock_guard lock(mutex_);
    failure_.reset();
    warned_of_failure_ = false;
    file_.sinks() = {std::make_shared<spdlog::sinks::basic_file_sink_st>(path)};
  }

  void stop_copying() {
    const std::lock_guard lock(mutex_);
    file_.sinks().clear();
  }

 private:
  void emit(std::string_view raw, const std::string& file_pattern, const std::string& screen_pattern, bool on_screen) {
    const std::string message = escape_controls(raw);
    file_.set_pattern(file_pattern);
    file_.info(message);
    file_.flush();
    if (failure_ && !std::exchange(warned_of_failure_, true))
      emit("warning: going on without the log's file: " + *failure_, file_pattern, "%v", true);
    if (!on_screen) return;
    if (!progress_.empty()) draw("");
    screen_.set_pattern(screen_pattern);
    screen_.info(message);
    if (!progress_.empty()) draw(progress_);
  }

  static void draw(std::string_view text) {
    // A line that wrapped could not be drawn over.
    winsize window{};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0) text = text.substr(0, window.ws_col - 1);
    std::fputs(fmt::format("\r{}\x1b[K", text).c_str(), stderr);
  }

  std::mutex mutex_;
  spdlog::logger screen_;
  spdlog::logger file_;
  std::string progress_;
  std::string name_;
  std::optional<std::string> failure_;  ///< Of the file.
  bool warned_of_failure_ = false;
  std::optional<Level> least_;  ///< None for our own shape of line.
};

Log& the_log() {
  static Log log;
  return log;
}

}  // namespace

void info(std::string_view message) { the_log().write(Level::info, as_one_message(message), true, true); }
void warning(std::string_view message) { the_log().write(Level::warning, as_one_message(message), true, true); }
void error(std::string_view message) {
  the_log().write(Level::error, as_one_message(hide_credentials(message)), false, true);
}
void routine(std::string_view message) {
  the_log().write(Level::info, as_one_message(message), true, !shows_progress());
}

void verbatim(std::string_view lines) {
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  the_log().write(Level::info, lines, false, true);
}

bool shows_progress() {
  static const bool shows = [] {
    const char* terminal = std::getenv("TERM");
    return isatty(STDERR_FILENO) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
  }();
  return shows;
}

void progress(std::string text) {
  if (shows_progress()) the_log().progress(std::move(text));
}

void copy_to(const std::string& path) { the_log().copy_to(path); }

void stop_copying() { the_log().stop_copying(); }

void speak_as(const std::string& name) { the_log().speak_as(name); }

void imitate_opustrainer(Level least) { the_log().imitate_opustrainer(least); }

}  // namespace flowtrain::log
