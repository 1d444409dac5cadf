#include "tests/tools/addresses/hosting.h"

#include <fmt/format.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <set>
#include <sstream>

#include "nodes/common/io/checksum.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain::test {
namespace {

const unsigned char* unsigned_bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string in_hex(const std::string& bytes) {
  return fmt::format("{:02x}", fmt::join(std::span(unsigned_bytes(bytes), bytes.size()), ""));
}

std::string sha256_of(const std::string& text) {
  unsigned char hash[SHA256_DIGEST_LENGTH];
  SHA256(unsigned_bytes(text), text.size(), hash);
  return in_hex({std::begin(hash), std::end(hash)});
}

std::string hmac_of(const std::string& key, const std::string& text) {
  unsigned char hash[SHA256_DIGEST_LENGTH];
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), unsigned_bytes(text), text.size(), hash, nullptr);
  return {std::begin(hash), std::end(hash)};
}

std::string tag_of(const std::string& content) { return '"' + to_hex(checksum(content)) + '"'; }

/// As S3's own errors do, it repeats the request's credentials.
HttpReply s3_error(int status, const std::string& code, const HttpRequest& request) {
  return {.status = status,
          .body = fmt::format("<?xml version=\"1.0\"?><Error><Code>{}</Code><Message>{} {}</Message></Error>", code,
                              request.header("authorization"), request.header("x-amz-security-token"))};
}

}  // namespace

HttpReply Site::file(const std::string& name, const HttpRequest& request) const {
  if (request.method != "GET") return {.status = 405};
  if (!files.contains(name)) return {.status = 404, .body = "<html>no such file</html>"};
  const std::string& content = files.at(name);
  HttpReply reply{.framing = framing};
  if (tags) reply.headers["ETag"] = tag_of(content);
  size_t first = 0;
  size_t last = SIZE_MAX;
  if (!ranges || std::sscanf(request.header("range").c_str(), "bytes=%zu-%zu", &first, &last) < 1) {
    reply.body = content;
    return reply;
  }
  if (first >= content.size()) return {.status = 416, .body = "<Error><Code>InvalidRange</Code></Error>"};
  last = std::min(last, content.size() - 1);
  reply.status = 206;
  reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", first, last, content.size());
  reply.body = content.substr(first, last + 1 - first);
  return reply;
}

HttpReply Bucket::answer(const HttpRequest& request) const {
  if (const std::string fault = fault_of(request); !fault.empty()) {
    HttpReply reply =
        s3_error(fault == "AuthorizationHeaderMalformed" || fault == "ExpiredToken" ? 400 : 403, fault, request);
    reply.headers["x-amz-bucket-region"] = region;
    return reply;
  }
  if (!(request.path + "/").starts_with("/corpus/")) return s3_error(404, "NoSuchBucket", request);
  if (request.parameter("list-type") == "2")
    return may_list ? listing(request) : s3_error(403, "AccessDenied", request);
  const std::string key = request.path.substr(std::string("/corpus/").size());
  if (files.contains(key)) return file(key, request);
  return may_list ? s3_error(404, "NoSuchKey", request) : s3_error(403, "AccessDenied", request);
}

std::string Bucket::fault_of(const HttpRequest& request) const {
  const std::string given = request.header("authorization");
  if (key_id.empty() || given.empty()) return key_id.empty() && given.empty() ? "" : "AccessDenied";
  if (request.header("x-amz-security-token") != session_token) return "ExpiredToken";
  const std::string time = request.header("x-amz-date");
  const Words scope{time.substr(0, 8), region, "s3", "aws4_request"};
  if (given.find("Credential=" + key_id + "/") == std::string::npos) return "InvalidAccessKeyId";
  if (given.find(fmt::format("/{},", fmt::join(scope, "/"))) == std::string::npos)
    return "AuthorizationHeaderMalformed";

  const size_t start = given.find("SignedHeaders=") + std::string("SignedHeaders=").size();
  const std::string names = given.substr(start, given.find(',', start) - start);
  std::istringstream each_name(names);
  std::set<std::string> signed_names{"host"};
  for (std::string name; std::getline(each_name, name, ';');) signed_names.insert(name);
  for (const auto& header : request.headers) {
    if (header.first.starts_with("x-amz-")) signed_names.insert(header.first);
  }
  std::string headers;
  for (const std::string& name : signed_names) headers += name + ":" + request.header(name) + "\n";
  Words query;
  for (const auto& [name, value] : request.query) query.push_back(url_encoded(name) + "=" + url_encoded(value));
  const std::string canonical =
      fmt::format("GET\n{}\n{}\n{}\n{}\n{}", url_encoded(request.path, "/"), fmt::join(query, "&"), headers, names,
                  request.header("x-amz-content-sha256"));
  std::string key = "AWS4" + secret;
  for (const std::string& part : scope) key = hmac_of(key, part);
  const std::string text =
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, fmt::join(scope, "/"), sha256_of(canonical));
  return given.ends_with("Signature=" + in_hex(hmac_of(key, text))) ? "" : "SignatureDoesNotMatch";
}

HttpReply Bucket::listing(const HttpRequest& request) const {
  const std::string prefix = request.parameter("prefix");
  const std::string mark = "page/+= ";
  const std::string token = request.parameter("continuation-token");
  std::set<std::string> names;
  for (const auto& entry : files) {
    const size_t slash = entry.first.find('/', prefix.size());
    if (entry.first.starts_with(prefix))
      names.insert(slash == std::string::npos ? entry.first : entry.first.substr(0, slash + 1));
  }
  std::string xml = R"(<?xml version="1.0"?><ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)";
  xml += "<Prefix>" + url_encoded(prefix) + "</Prefix>";
  const size_t first = token.empty() ? 0 : std::stoul(token.substr(mark.size()));
  const Words all(names.begin(), names.end());
  for (size_t index = first; index < std::min(first + 2, all.size()); ++index) {
    const std::string& name = all[index];
    std::string key = url_encoded(name, "/ ");
    std::ranges::replace(key, ' ', '+');
    xml += name.ends_with('/') && name != prefix
               ? "<CommonPrefixes><Prefix>" + key + "</Prefix></CommonPrefixes>"
               : fmt::format("<Contents><Key>{}</Key><ETag>&quot;{}&quot;</ETag><Size>{}</Size></Contents>", key,
                             to_hex(checksum(files.at(name))), files.at(name).size());
  }
  const bool more = first + 2 < all.size();
  if (more) xml += fmt::format("<NextContinuationToken>{}{}</NextContinuationToken>", mark, first + 2);
  return {.body = xml + fmt::format("<IsTruncated>{}</IsTruncated><EncodingType>url</EncodingType></ListBucketResult>",
                                    more)};
}

HttpReply Flakiness::spoil(const HttpRequest& request, HttpReply reply) {
  // Requests for different ranges count apart, so that none meets a long run of failures by chance.
  const std::string range = request.header("range");
  const size_t turn = counts_[request.path + request.parameter("continuation-token") + request.parameter("prefix") +
                              range.substr(range.find('-') + 1)]++ %
                      4;
  if (turn == 0) return {.status = 503, .body = "<Error><Code>SlowDown</Code></Error>"};
  if (turn == 1) reply.cut_after = reply.body.size() * 2 / 3;
  reply.cut_in_headers = turn == 2;
  return reply;
}

Hosting::Hosting() {
  Words inherited;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with("AWS_") || name.starts_with("FLOWTRAIN_HTTP_") || name.ends_with("_proxy") ||
        name.ends_with("_PROXY"))
      inherited.push_back(name);
  }
  for (const std::string& name : inherited) set_variable(name, std::nullopt);
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "NETRC"}) set_variable(name, std::nullopt);
  set_variable("HOME", path(""));
  set_variable("AWS_ENDPOINT_URL", server.url());
  set_variable("AWS_ACCESS_KEY_ID", bucket.key_id);
  set_variable("AWS_SECRET_ACCESS_KEY", bucket.secret);
  serve([this](const HttpRequest& request) { return site.answer(request); });
  write("feed.toml", "[data.a]\nshuffle = 'none'\n[train]\nuntil = '1 epoch'\n[resources]\nthreads = 2\n");
}

Hosting::~Hosting() {
  for (const auto& [name, value] : variables_before_) set_variable(name, value);
}

void Hosting::set_variable(const std::string& name, const std::optional<std::string>& value) {
  const char* before = std::getenv(name.c_str());
  variables_before_.try_emplace(name, before != nullptr ? std::optional<std::string>(before) : std::nullopt);
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

Outcome Hosting::feed(const std::string& files, const Environment& environment, const Words& settings) const {
  return run(with_settings({"feed", "feed.toml", "--set", "data.a.files=" + toml_string(files)}, settings),
             environment);
}

testing::AssertionResult Hosting::feeds(const std::string& files, const std::string& text,
                                        const Environment& environment, const Words& settings) const {
  const Outcome outcome = feed(files, environment, settings);
  if (outcome.status == 0 && outcome.out == text) return testing::AssertionSuccess();
  return testing::AssertionFailure() << files << " gives exit " << outcome.status << " and " << outcome.out.size()
                                     << " bytes for " << text.size() << ":\n"
                                     << outcome.out.substr(0, 200) << outcome.err;
}

void Hosting::serve(LoopbackServer::Handler handler) {
  server.between_requests([&] { handler_ = std::move(handler); });
}

testing::AssertionResult Hosting::is_free_of(const std::string& folder, const Words& secrets) const {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path(folder))) {
    const std::string content = entry.is_regular_file() ? read(entry.path()) : "";
    for (const std::string& secret : secrets) {
      if (content.find(secret) != std::string::npos) return testing::AssertionFailure() << entry << " has " << secret;
    }
  }
  return testing::AssertionSuccess();
}

std::string numbered_text(size_t bytes, const std::string& word) {
  std::string text;
  while (text.size() < bytes)
    text += fmt::format("{} {} {}\n", word, text.size(), to_hex(checksum(word) * (text.size() + 1)));
  return text;
}

}  // namespace flowtrain::test
