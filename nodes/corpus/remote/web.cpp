#include "nodes/corpus/remote/web.h"

#include <fmt/core.h>

#include "nodes/corpus/remote/braces.h"
#include "nodes/corpus/remote/fetch.h"
#include "nodes/corpus/remote/remote_source.h"
#include "nodes/corpus/source/concurrently.h"
#include "nodes/corpus/source/names.h"

namespace flowtrain::remote {
namespace {

class WebServer final : public Server {
 public:
  explicit WebServer(Address address) : address_(std::move(address)) {}

  /// A space, or a letter that is not ASCII, is encoded as a browser would.
  std::string url_of(const std::string& name) const override {
    return percent_encoded(name + address_.query, "%:/?@[]!$&'()*+,;=");
  }

  Request request_for(const std::string& url) const override {
    Request request = Server::request_for(url);
    if (!url.starts_with(address_.origin() + "/")) return request;
    request.user = address_.user;
    request.password = address_.password;
    request.uses_netrc = true;
    return request;
  }

  std::string advice_on_access() const override {
    if (!address_.user.empty()) return "Check the user and the password in the address.";
    if (!address_.query.empty()) return "If the address is a signed one, it may have expired. Get a new one.";
    return "Give a user and a password in ~/.netrc, or in the address. A written job leaves those out.";
  }

 private:
  Address address_;
};

class WebSource final : public RemoteSource {
 public:
  explicit WebSource(const Address& address) : RemoteSource(std::make_unique<WebServer>(address)) {}

  std::vector<std::string> list(const std::string& folder) const override { refuse_listing(folder); }

  std::vector<std::string> glob(const std::string& pattern, bool /*match_dots*/) const override {
    if (pattern.find('*') != std::string::npos) refuse_listing(pattern);
    std::vector<std::string> paths = brace_choices(pattern);
    ask_concurrently(paths.size(), [&](size_t index) { check_file(paths[index]); });
    return paths;
  }

  /// Whether the file is a page or a description in JSON, which some servers give for any address.
  bool is_page(const std::string& path) const {
    const std::string& head = object_at(path).head;
    const size_t first = head.find_first_not_of(" \t\r\n");
    return first != std::string::npos && (head[first] == '<' || head[first] == '{');
  }

 private:
  /// A server answers for a folder with a page of links, and often redirects to its name with a slash first.
  void check_file(const std::string& path) const {
    const std::string& location = object_at(path).location;
    const bool folder = path.ends_with('/') || location.substr(0, location.find('?')) == path + "/";
    if (folder && is_page(path) && object_at(path).head.find('{') != 0) refuse_listing(path);
  }

  [[noreturn]] static void refuse_listing(const std::string& path) {
    throw UsageError(
        fmt::format("cannot list {}, since HTTP has no listings.\n  Name the files in a list, or with braces, as in "
                    "part-{{000..127}}.gz.",
                    path));
  }
};

/// The length of the shortest front part of the path that is named as an archive and has more behind it, or else 0.
size_t archive_end(const std::string& path) {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) < path.size() - 1;) {
    if (named_as_archive(path.substr(0, slash))) return slash;
  }
  return 0;
}

}  // namespace

Found find_on_web(const Address& address) {
  const auto source = std::make_shared<WebSource>(address);
  const std::string path = address.path.empty() ? "/" : address.path;
  std::vector<std::string> paths;
  std::string members;
  if (const size_t end = archive_end(path); end > 0) {
    members = percent_decoded(path.substr(end + 1));
    // Some repositories serve a file at an address such as a.zip/content.
    const bool may_be_file = members.find_first_of("*[{") == std::string::npos;
    try {
      paths = source->glob(address.origin() + path.substr(0, end), false);
      if (may_be_file && source->is_page(paths[0])) paths.clear();
    } catch (const UsageError&) {
      if (!may_be_file) throw;
    }
  }
  if (paths.empty()) {
    members.clear();
    paths = source->glob(address.origin() + path, false);
  }
  Found found;
  for (const std::string& each : paths) {
    Input& input = found.inputs.emplace_back(Input(each), members);
    input.source = source.get();
    input.remote = source;
    input.size = source->stat(each).size;
  }
  return found;
}

}  // namespace flowtrain::remote
