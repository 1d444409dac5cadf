#pragma once

// An outside program, such as a trainer or a filter, is found, started, written to and stopped here.

#include <sys/types.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "nodes/common/io/file.h"

namespace flowtrain {

/// The program that a command's first word names, by PATH if it has no slash. Throws UsageError with why there is none.
/// `role` is what messages call the program.
Path find_program(const std::string& name, const std::string& role = "trainer");

/// An outside program that reads what we write, in a process group of its own, with our standard error.
/// Neither it nor any descendant outlives this object, or this process, however that ends. For one thread at a time.
class Child {
 public:
  /// How the program ended.
  struct Exit {
    int code = 0;
    int signal = 0;  ///< The signal that killed the program, or 0.

    /// The exit status as a shell gives it.
    int status() const { return signal != 0 ? 128 + signal : code; }
    /// Says how the program ended, such as "exited with status 3".
    std::string describe() const;
  };

  /// Where the program's standard output goes.
  enum class Output : std::uint8_t { ours, our_errors, captured };

  /// No shell sees `command`. Throws UsageError with the reason if it cannot be started.
  Child(std::vector<std::string> command, Output output, std::string role = "trainer");
  ~Child();

  /// Waits for up to `seconds` until there is captured output or, with `or_room`, until there is room to write.
  void await_output(bool or_room, double seconds) const;
  /// Appends the captured output that has arrived. Returns false at its end.
  bool read(std::string& text);

  /// Writes what the pipe has room for within `seconds`, and returns how much that was.
  size_t write(std::string_view bytes, double seconds);
  /// How many of the bytes written are still in the pipe.
  size_t unread() const;
  /// Empties the pipe, and returns how many bytes that took out of it.
  size_t take_back();
  void close_input() { input_.reset(); }

  /// Sends a signal to the program's whole process group.
  void signal(int number);
  /// Whether a process of the program's group handles SIGTERM, and would die of SIGINT, as Marian does.
  bool heeds_only_sigterm() const;
  /// Kills the program and all its descendants, and returns when they are gone.
  void kill();

  /// A token whose stop is requested when the program itself has ended. Thread-safe.
  std::stop_token ended() const { return ended_.get_token(); }
  /// Waits for the program to end, and returns how it did. Returns none if it still runs after `seconds`.
  std::optional<Exit> await_exit(double seconds);
  /// Returns whether the program and all its descendants were gone within `seconds`.
  bool await_descendants(double seconds);

 private:
  /// Owns a file descriptor.
  class Descriptor {
   public:
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { reset(); }

    int get() const { return number_; }
    void reset(int number = -1);

   private:
    int number_ = -1;
  };

  void start_keeper(const Path& program, std::vector<std::string>& command, Output output);
  int checked(int result, const char* action) const;
  void listen(pid_t child);

  std::string role_;
  Descriptor input_;
  Descriptor output_;
  Descriptor unread_;  ///< Our own way into the pipe's far end.
  Descriptor socket_;
  pid_t keeper_ = 0;
  pid_t group_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Exit> exit_;
  bool all_gone_ = false;
  std::stop_source ended_;
  std::thread listener_;
};

}  // namespace flowtrain
