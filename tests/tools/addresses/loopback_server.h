#pragma once

// A small HTTP server on 127.0.0.1, which can misbehave in the ways that real ones do.

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

struct ssl_ctx_st;

namespace flowtrain::test {

using Fields = std::map<std::string, std::string>;

struct HttpRequest {
  /// The value of the header with this name in lower case, or an empty string.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
  std::string parameter(const std::string& name) const { return query.contains(name) ? query.at(name) : ""; }

  std::string method;
  std::string path;  ///< It is decoded, as the query is.
  Fields query;
  Fields headers;
};

struct HttpReply {
  enum class Framing : std::uint8_t { length, chunks, closing };

  int status = 200;
  Fields headers;
  std::string body;
  Framing framing = Framing::length;
  size_t cut_after = std::string::npos;  ///< The connection closes after so many bytes of the body.
  bool cut_in_headers = false;
  bool hangs = false;  ///< Where it is cut, the connection stays open and silent.
};

class LoopbackServer {
 public:
  /// It is called for one request at a time.
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  /// With `tls`, it makes itself a certificate for 127.0.0.1.
  explicit LoopbackServer(Handler handler, bool tls = false);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  /// Such as "http://127.0.0.1:40000", with `credentials` before the host.
  std::string url(const std::string& credentials = "") const;
  /// The certificate as PEM.
  const std::string& certificate() const { return certificate_; }
  std::vector<HttpRequest> requests() const;
  /// The bytes of all bodies, as far as they were meant to be sent.
  size_t bytes_served() const;
  /// Calls `change` while no handler is running.
  void between_requests(const std::function<void()>& change);

 private:
  void make_certificate();
  void serve(int socket);

  Handler handler_;
  std::shared_ptr<ssl_ctx_st> tls_;
  std::string certificate_;
  int listener_;
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  size_t bytes_served_ = 0;
  std::vector<int> sockets_;
  std::list<std::jthread> connections_;
  std::jthread acceptor_;
};

/// Writes each byte as %XX, but for letters, digits, "-._~" and those in `kept`.
std::string url_encoded(const std::string& text, const std::string& kept = "");

}  // namespace flowtrain::test
