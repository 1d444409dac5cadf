#pragma once

// This Server addresses and signs the requests to one bucket of S3.

#include "nodes/corpus/remote/aws_settings.h"
#include "nodes/corpus/remote/server.h"

namespace flowtrain::remote {

class S3Server final : public Server {
 public:
  /// Throws as AwsSettings::load does.
  explicit S3Server(std::string bucket);

  /// `name` is s3://BUCKET/KEY.
  std::string url_of(const std::string& name) const override;
  /// The address of a page of the keys that begin with `prefix`, as far as the next slash. `token` is empty for the
  /// first page.
  std::string listing_url(const std::string& prefix, const std::string& token) const;

  Request request_for(const std::string& url) const override;
  /// Goes over to the bucket's own region, or to keys that have been renewed in the shared file.
  bool adapt(const Response& response, const std::string& body) override;
  std::string advice_on_access() const override;

 private:
  std::string bucket_;
  AwsSettings settings_;
  std::string first_region_;
  bool renewed_ = false;
};

}  // namespace flowtrain::remote
