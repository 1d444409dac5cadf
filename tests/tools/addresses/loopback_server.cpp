#include "tests/tools/addresses/loopback_server.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <sstream>
#include <system_error>

namespace flowtrain::test {
namespace {

std::string url_decoded(const std::string& text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); at += text[at] == '%' ? 3 : 1)
    decoded += text[at] == '%' ? static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)) : text[at];
  return decoded;
}

HttpRequest parse_request(const std::string& head) {
  HttpRequest request;
  std::istringstream lines(head);
  std::string target;
  std::string line;
  std::getline(lines >> request.method >> target, line);
  const size_t mark = std::min(target.size(), target.find('?'));
  request.path = url_decoded(target.substr(0, mark));
  std::istringstream query(target.substr(std::min(target.size(), mark + 1)));
  for (std::string pair; std::getline(query, pair, '&');)
    request.query[url_decoded(pair.substr(0, pair.find('=')))] = url_decoded(pair.substr(pair.find('=') + 1));
  for (std::string name; std::getline(lines, name, ':') && std::getline(lines >> std::ws, line);) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    request.headers[name] = line.substr(0, line.find('\r'));
  }
  return request;
}

class Connection {
 public:
  Connection(int socket, SSL_CTX* tls) : socket_(socket), ssl_(tls != nullptr ? SSL_new(tls) : nullptr, SSL_free) {
    if (!ssl_) return;
    SSL_set_fd(ssl_.get(), socket);
    SSL_set_accept_state(ssl_.get());
  }

  /// Returns none once the client has gone.
  std::optional<HttpRequest> receive() {
    std::string head;
    while (!head.ends_with("\r\n\r\n")) {
      char bytes[4096];
      const ssize_t count = ssl_ ? SSL_read(ssl_.get(), bytes, sizeof(bytes)) : read(socket_, bytes, sizeof(bytes));
      if (count <= 0) return std::nullopt;
      head.append(bytes, count);
    }
    return parse_request(head);
  }

  /// Returns whether the connection may carry another request.
  bool answer(const HttpReply& reply) {
    using Framing = HttpReply::Framing;
    std::string head = fmt::format("HTTP/1.1 {} Status\r\n", reply.status);
    if (reply.cut_in_headers) return send(head) && reply.hangs;
    for (const auto& [name, value] : reply.headers) head += fmt::format("{}: {}\r\n", name, value);
    head += reply.framing == Framing::length   ? fmt::format("Content-Length: {}\r\n\r\n", reply.body.size())
            : reply.framing == Framing::chunks ? "Transfer-Encoding: chunked\r\n\r\n"
                                               : "Connection: close\r\n\r\n";
    std::string body = reply.body.substr(0, reply.cut_after);
    const bool whole = body.size() == reply.body.size();
    if (reply.framing == Framing::chunks && !body.empty()) body = fmt::format("{:x}\r\n{}\r\n", body.size(), body);
    if (reply.framing == Framing::chunks && whole) body += "0\r\n\r\n";
    return send(head + body) && (whole ? reply.framing != Framing::closing : reply.hangs);
  }

 private:
  bool send(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ssl_ ? SSL_write(ssl_.get(), bytes.data(), static_cast<int>(bytes.size()))
                                 : write(socket_, bytes.data(), bytes.size());
      if (count <= 0) return false;
      bytes.remove_prefix(count);
    }
    return true;
  }

  int socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
};

}  // namespace

LoopbackServer::LoopbackServer(Handler handler, bool tls)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (tls) make_certificate();
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* general = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, general, size) != 0 || listen(listener_, 128) != 0 || getsockname(listener_, general, &size) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot listen on the loopback address");
  port_ = ntohs(address.sin_port);
  acceptor_ = std::jthread([this] {
    // A write to a client that has gone must only fail.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    for (int client = 0; (client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0 || errno == ECONNABORTED;) {
      if (client < 0) continue;
      const std::lock_guard lock(mutex_);
      sockets_.push_back(client);
      connections_.emplace_back([this, client] { serve(client); });
    }
  });
}

LoopbackServer::~LoopbackServer() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  between_requests([&] {
    for (const int client : sockets_) shutdown(client, SHUT_RDWR);
  });
  connections_.clear();
  close(listener_);
}

void LoopbackServer::make_certificate() {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                                                           EVP_PKEY_free);
  const std::unique_ptr<X509, void (*)(X509*)> owner(X509_new(), X509_free);
  X509* certificate = owner.get();
  X509_set_version(certificate, X509_VERSION_3);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -86400);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 86400);
  X509_set_pubkey(certificate, key.get());
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>("loopback"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);
  X509_EXTENSION* names = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "IP:127.0.0.1");
  X509_add_ext(certificate, names, -1);
  X509_EXTENSION_free(names);
  X509_sign(certificate, key.get(), EVP_sha256());

  const std::unique_ptr<BIO, int (*)(BIO*)> memory(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_X509(memory.get(), certificate);
  certificate_.resize(BIO_ctrl_pending(memory.get()));
  BIO_read(memory.get(), certificate_.data(), static_cast<int>(certificate_.size()));
  tls_.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_use_certificate(tls_.get(), certificate);
  SSL_CTX_use_PrivateKey(tls_.get(), key.get());
}

void LoopbackServer::serve(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  Connection connection(socket, tls_.get());
  while (const std::optional<HttpRequest> request = connection.receive()) {
    HttpReply reply;
    between_requests([&] {
      requests_.push_back(*request);
      reply = handler_(*request);
      bytes_served_ += reply.cut_in_headers ? 0 : std::min(reply.body.size(), reply.cut_after);
    });
    if (!connection.answer(reply)) break;
  }
  between_requests([&] { std::erase(sockets_, socket); });
  close(socket);
}

std::string LoopbackServer::url(const std::string& credentials) const {
  return fmt::format("{}://{}127.0.0.1:{}", tls_ ? "https" : "http", credentials, port_);
}

std::vector<HttpRequest> LoopbackServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

size_t LoopbackServer::bytes_served() const {
  const std::lock_guard lock(mutex_);
  return bytes_served_;
}

void LoopbackServer::between_requests(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  change();
}

std::string url_encoded(const std::string& text, const std::string& kept) {
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = std::isalnum(byte) != 0 || (kept + "-._~").find(letter) != std::string::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace flowtrain::test
