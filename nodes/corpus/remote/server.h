#pragma once

// A Server holds what the requests for one address have in common: credentials, and patience with failures.

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "nodes/corpus/remote/network.h"

namespace flowtrain::remote {

/// The value of an environment variable, or an empty string.
std::string environment_variable(const char* name);

/// Once it is made, only the network's thread may use its state.
class Server {
 public:
  /// Reads the limits from the environment, and throws UsageError if one is not a number. Where `attempts_variable`
  /// is set, it stands in for FLOWTRAIN_HTTP_ATTEMPTS.
  explicit Server(const char* attempts_variable = nullptr);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  virtual ~Server() = default;

  /// The address at which the file with this name is asked for.
  virtual std::string url_of(const std::string& name) const = 0;
  /// A request for `url`. It has credentials only if the url has this server's origin.
  virtual Request request_for(const std::string& url) const;
  /// Learns from a refusal, and returns whether the same request may succeed now. `body` is the start of the answer.
  virtual bool adapt(const Response& /*response*/, const std::string& /*body*/) { return false; }
  /// The way out of a refusal for lack of credentials, in whole sentences.
  virtual std::string advice_on_access() const = 0;

  Network& network() const { return *network_; }

  void note_answer() { has_answered_ = true; }
  void note_progress() { given_up_ = false; }
  /// Returns how long to wait after `failures` attempts in a row that brought nothing new, or none to give up.
  /// `problem` goes into the log now and then.
  std::optional<std::chrono::milliseconds> back_off(int failures, const Response& response, const std::string& problem);

 private:
  std::shared_ptr<Network> network_;
  int attempts_;
  std::chrono::seconds timeout_;
  std::string ca_bundle_;
  bool has_answered_ = false;
  bool given_up_ = false;
  uint64_t waits_ = 0;
  std::optional<std::chrono::steady_clock::time_point> warned_;
};

}  // namespace flowtrain::remote
