#pragma once

// What the loopback servers answer as a web site and as S3, and a fixture in which the program can reach nothing else.

#include <optional>

#include "tests/support/sandbox.h"
#include "tests/tools/addresses/loopback_server.h"

namespace flowtrain::test {

/// Files by their paths, which have no slash in front. It knows only GET.
struct Site {
  HttpReply answer(const HttpRequest& request) const { return file(request.path.substr(1), request); }
  HttpReply file(const std::string& name, const HttpRequest& request) const;

  Fields files;
  bool ranges = true;
  bool tags = true;
  HttpReply::Framing framing = HttpReply::Framing::length;
};

/// The bucket named "corpus". It checks signatures by its own reading of AWS's rules, and lists two names a page.
struct Bucket : Site {
  HttpReply answer(const HttpRequest& request) const;

  std::string key_id = "TESTKEYID";  ///< If this is empty, it takes only anonymous requests.
  std::string secret = "test/secret+key:1";
  std::string session_token;
  std::string region = "us-east-1";
  bool may_list = true;

 private:
  /// Returns S3's name for what is wrong with the request's credentials, or an empty string.
  std::string fault_of(const HttpRequest& request) const;
  HttpReply listing(const HttpRequest& request) const;
};

/// Spoils the replies to each path in turn: a 503, a cut in the body, a cut in the headers, and then none.
class Flakiness {
 public:
  HttpReply spoil(const HttpRequest& request, HttpReply reply);

 private:
  std::map<std::string, size_t> counts_;
};

/// A sandbox with one server. While it lives, the process has no proxy and no AWS settings but the bucket's keys, and
/// its endpoint for S3 is that server.
class Hosting : public testing::Test, public Sandbox {
 protected:
  Hosting();
  ~Hosting() override;

  void set_variable(const std::string& name, const std::optional<std::string>& value);
  /// Runs `feed` for one epoch of these files in their order.
  Outcome feed(const std::string& files, const Environment& environment = {}, const Words& settings = {}) const;
  /// Whether `feed` succeeds with this text.
  testing::AssertionResult feeds(const std::string& files, const std::string& text, const Environment& environment = {},
                                 const Words& settings = {}) const;
  /// Has the server answer so from now on.
  void serve(LoopbackServer::Handler handler);
  /// Whether none of the secrets is in any file under the folder.
  testing::AssertionResult is_free_of(const std::string& folder, const Words& secrets) const;

  Site site;
  Bucket bucket;
  Flakiness flakiness;

 private:
  std::map<std::string, std::optional<std::string>> variables_before_;
  LoopbackServer::Handler handler_;

 protected:
  LoopbackServer server{[this](const HttpRequest& request) { return handler_(request); }};
};

/// Distinct lines of about this many bytes in all.
std::string numbered_text(size_t bytes, const std::string& word = "line");

}  // namespace flowtrain::test
