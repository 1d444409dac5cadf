#include "nodes/corpus/remote/s3_server.h"

#include <fmt/core.h>

#include "nodes/common/io/address.h"
#include "nodes/corpus/remote/fetch.h"

namespace flowtrain::remote {

S3Server::S3Server(std::string bucket)
    : Server("AWS_MAX_ATTEMPTS"),
      bucket_(std::move(bucket)),
      settings_(AwsSettings::load()),
      first_region_(settings_.region) {}

// Before version 8, libcurl signs the path and the query just as they are. So both are written here in the canonical
// form of a signature: every reserved byte is encoded, and the parameters are in order, each with a value.

std::string S3Server::url_of(const std::string& name) const {
  return settings_.bucket_url(bucket_) + percent_encoded(Address::parse(name).path, "/");
}

std::string S3Server::listing_url(const std::string& prefix, const std::string& token) const {
  const std::string bucket = settings_.bucket_url(bucket_);
  return fmt::format("{}{}?{}delimiter=%2F&encoding-type=url&list-type=2&prefix={}", bucket,
                     Address::parse(bucket).path.empty() ? "/" : "",
                     token.empty() ? "" : "continuation-token=" + percent_encoded(token) + "&",
                     percent_encoded(prefix));
}

Request S3Server::request_for(const std::string& url) const {
  Request request = Server::request_for(url);
  if (!settings_.ca_bundle.empty()) request.ca_bundle = settings_.ca_bundle;
  const std::string origin = Address::parse(settings_.bucket_url(bucket_)).origin();
  if (settings_.key_id.empty() || !url.starts_with(origin + "/")) return request;
  request.user = settings_.key_id;
  request.password = settings_.secret;
  request.aws_region = settings_.region;
  // S3 demands the hash of the request's body, which is empty. Older versions of libcurl do not send it.
  request.headers = {"x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"};
  if (!settings_.session_token.empty()) request.headers.push_back("x-amz-security-token: " + settings_.session_token);
  return request;
}

bool S3Server::adapt(const Response& response, const std::string& body) {
  const std::string code = word_in_error(body, "Code");
  if (code == "ExpiredToken") {
    AwsSettings now = AwsSettings::load();
    now.region = settings_.region;
    // Other requests may have gone out with the old keys before the first of them came back.
    renewed_ = renewed_ || now.session_token != settings_.session_token;
    settings_ = std::move(now);
    return renewed_;
  }
  if (response.status != 301 && response.status != 307 && response.status != 400) return false;
  std::string region = response.header("x-amz-bucket-region");
  if (region.empty()) region = word_in_error(body, "Region");
  if (!is_region_name(region) || region == first_region_) return false;
  if (region == settings_.region && !response.redirect.empty()) return false;
  settings_.region = region;
  return true;
}

std::string S3Server::advice_on_access() const {
  if (settings_.key_id.empty())
    return "The request was anonymous. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.";
  return fmt::format("Check the address, and that the keys in {} are current and allow it.", settings_.keys_from);
}

}  // namespace flowtrain::remote
