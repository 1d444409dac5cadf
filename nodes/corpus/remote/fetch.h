#pragma once

// A Fetch gets one thing from a server in the background, through redirects, failures and broken connections.

#include <exception>
#include <functional>
#include <mutex>
#include <stop_token>

#include "graph/condition.h"
#include "nodes/common/errors.h"
#include "nodes/corpus/remote/server.h"

namespace flowtrain::remote {

/// An answer that asking again would not change, such as 404.
class Refusal : public UsageError {
 public:
  Refusal(const std::string& message, int http_status, std::string error_code)
      : UsageError(message), status(http_status), code(std::move(error_code)) {}

  int status;
  std::string code;  ///< S3's name for the cause, such as NoSuchKey, if the answer has one.
};

/// Takes what a fetch brings. The network's thread calls these functions, with the fetch's lock held. An exception
/// ends the fetch.
class Receiver {
 public:
  virtual ~Receiver() = default;

  /// The range that the next request asks for, as Request::range has it.
  virtual std::string range() const = 0;
  /// Is called before the body of each response with the status 200, 206 or 416. The body of the last is not passed on.
  virtual Flow begin(const Response& response) = 0;
  virtual Flow take(std::string_view bytes) = 0;
  /// Is called after such a response, and returns whether all has arrived. `unbroken` says that the body did not break
  /// off.
  virtual bool complete(bool unbroken) = 0;
  /// How far the receiver has ever come. An attempt that raises this does not count as a failure.
  virtual uint64_t progress() const = 0;
};

/// It begins when it is made, and is cancelled when it is destroyed. So a receiver that owns its fetch must declare it
/// last. Thread-safe, and a fiber may wait for it.
class Fetch final : Transfer {
 public:
  struct Target {
    std::string name;  ///< What messages call it.
    /// Gives its address, which may change as the server adapts.
    std::function<std::string()> url;
    /// If this is not null, it remembers where redirects led, so that later fetches can go straight there.
    std::string* location = nullptr;
    const char* verb = "read";  ///< What a message says cannot be done.
  };

  Fetch(Server& server, Target target, Receiver& receiver);

  /// Waits until the receiver's progress has come so far, or else it is complete. Throws what ended the fetch before
  /// that, or graph::Stopped once `stop` is requested.
  void await(uint64_t progress = UINT64_MAX, const std::stop_token& stop = {});
  bool failed();
  /// Calls `change` with the lock held, and then lets a receiver that paused try again.
  void make_room(const std::function<void()>& change);

 private:
  using Wait = std::optional<std::chrono::milliseconds>;

  Request next_request() override;
  Flow receive(const Response& response, std::string_view bytes) override;
  Wait finish(const Response& response) override;

  Flow begin_once(const Response& response);
  Wait judge(const Response& response);
  void follow(const std::string& redirect);
  Wait try_again(const Response& response, const std::string& cause);
  [[noreturn]] void refuse(const Response& response) const;
  std::string cannot(const std::string& cause) const;

  Server& server_;
  const Target target_;
  Receiver& receiver_;

  std::mutex mutex_;
  graph::Condition changed_;
  uint64_t awaited_ = UINT64_MAX;  ///< The least progress that anyone is waiting for.
  bool ended_ = false;
  bool paused_ = false;
  std::exception_ptr error_;

  int failures_ = 0;
  int adaptations_ = 0;
  int redirects_ = 0;
  bool remembered_ = false;  ///< The attempt began at the target's remembered location.
  std::string url_;          ///< The address of the current request. It is empty between attempts.
  uint64_t progress_before_ = 0;
  std::optional<Flow> begun_;  ///< What the receiver said to the current response's headers.
  std::string error_body_;

  Ticket ticket_;
};

/// The text between <tag> and </tag> in a server's error, if that is one plain word. Other text might echo credentials.
std::string word_in_error(const std::string& body, const std::string& tag);

}  // namespace flowtrain::remote
