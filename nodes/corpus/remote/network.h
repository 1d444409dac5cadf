#pragma once

// All requests to servers run on one thread, which keeps their connections open between them. This is the only code
// that knows libcurl.

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain::remote {

/// One GET request.
struct Request {
  std::string url;                   ///< It has no user or password.
  std::string range;                 ///< Such as "0-1023", or empty for the whole file.
  std::vector<std::string> headers;  ///< Each is "Name: value".
  std::string user;                  ///< For basic authentication, or the id of an AWS key.
  std::string password;
  std::string aws_region;            ///< If this is set, the request is signed for S3 with the user and the password.
  bool uses_netrc = false;           ///< Where there is no user, ~/.netrc may give one.
  std::string ca_bundle;             ///< The certificates to trust, if not the system's.
  std::chrono::seconds timeout{30};  ///< How long the server may be silent.
};

struct Response {
  /// The value of the header with this name in lower case, or an empty string.
  std::string header(const std::string& name) const;

  int status = 0;  ///< It is 0 until all of the headers have arrived.
  std::map<std::string, std::string> headers;
  std::string redirect;  ///< The absolute address to which a redirect leads.
  std::string failure;   ///< Why the exchange broke off, if it did.
  bool lasting = false;  ///< The failure would repeat itself, as a wrong certificate does.
};

/// What the receiver of some bytes wants next.
enum class Flow : std::uint8_t {
  more,
  pause,  ///< It has taken none of the bytes, which come again after Ticket::resume.
  enough,
};

/// A series of requests, one at a time. The network's thread calls these functions, which must not block or throw.
class Transfer {
 public:
  /// The most bytes that one call of `receive` brings.
  static constexpr size_t most_bytes = 16 << 10;

  virtual ~Transfer() = default;

  virtual Request next_request() = 0;
  virtual Flow receive(const Response& response, std::string_view bytes) = 0;
  /// Is called at the end of each request. Returns how long to wait before the next, or none if there is no next.
  virtual std::optional<std::chrono::milliseconds> finish(const Response& response) = 0;
};

/// The thread and its connections. Thread-safe.
class Network {
 public:
  /// Returns the one that the process is using, or starts one. It ends with its last owner.
  static std::shared_ptr<Network> shared();

  Network();
  ~Network();

 private:
  friend class Ticket;
  class Loop;

  std::unique_ptr<Loop> loop_;
};

/// Runs a transfer, and cancels it on being destroyed. The network and the transfer must outlive it.
class Ticket {
 public:
  struct Link;

  Ticket(Network& network, Transfer& transfer);
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket();

  /// Goes on after Flow::pause.
  void resume();

 private:
  Network& network_;
  std::shared_ptr<Link> link_;
};

}  // namespace flowtrain::remote
