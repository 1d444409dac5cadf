#pragma once

// The credentials, the region and the endpoint for S3 come from the variables and files that AWS's own tools read.
// Nothing here uses the network or runs a program, so no metadata service is ever asked.

#include <string>

namespace flowtrain::remote {

struct AwsSettings {
  /// Reads the AWS_* variables, and for what they leave open, the profile in the shared files. Throws UsageError, which
  /// shows no credential, if they contradict themselves.
  static AwsSettings load();

  /// The address of a bucket, with no slash at its end.
  std::string bucket_url(const std::string& bucket) const;

  std::string key_id;  ///< Without one, requests are anonymous.
  std::string secret;
  std::string session_token;
  std::string keys_from;  ///< Where the keys were found, as a message says it.
  std::string region = "us-east-1";
  std::string endpoint;  ///< It is empty for AWS itself.
  std::string ca_bundle;
};

/// Whether the text can be part of a host's name and of a signature, as the name of a region must.
bool is_region_name(const std::string& text);

}  // namespace flowtrain::remote
