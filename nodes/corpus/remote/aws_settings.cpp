#include "nodes/corpus/remote/aws_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/remote/server.h"
#include "nodes/corpus/source/find.h"

namespace flowtrain::remote {
namespace {

/// A profile's values by their keys. An indented key within another is "outer.inner".
using Profile = std::map<std::string, std::string>;

std::string stripped(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  return std::string(text.substr(0, text.find_last_not_of(" \t\r\n") + 1));
}

std::string first_of(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (std::string bare = stripped(value); !bare.empty()) return bare;
  }
  return "";
}

std::string shared_file(const char* variable, const char* usual) {
  const Path path = anchor_path(".", first_of({environment_variable(variable), usual}));
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return "";
  try {
    const std::string text = read_file(path, limits::settings_bytes);
    return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
  } catch (const std::runtime_error& error) {
    throw UsageError(fmt::format("{}\n  Name another file in {}.", error.what(), variable));
  }
}

/// Adds the values of an INI file's section to the profile, and returns whether there is such a section.
bool read_section(const std::string& file, const std::string& section, Profile& profile) {
  bool found = false;
  bool inside = false;
  std::string outer;
  for_each_part(file, '\n', [&](std::string_view raw) {
    const std::string line = stripped(raw);
    if (line.starts_with('[')) {
      inside = stripped(line.substr(1, line.find(']') - 1)) == section;
      found = found || inside;
      outer.clear();
    }
    const size_t equals = line.find('=');
    if (!inside || equals == std::string::npos || line[0] == '#' || line[0] == ';') return;
    const std::string key = ascii_lowercase(stripped(line.substr(0, equals)));
    const std::string value = stripped(line.substr(equals + 1));
    if (raw[0] != ' ' && raw[0] != '\t') outer.clear();
    profile[outer + key] = value;
    if (value.empty() && outer.empty()) outer = key + ".";
  });
  return found;
}

void choose_keys(const std::string& chosen, std::optional<Profile>& profile, AwsSettings& settings) {
  settings.key_id = stripped(environment_variable("AWS_ACCESS_KEY_ID"));
  settings.secret = stripped(environment_variable("AWS_SECRET_ACCESS_KEY"));
  settings.session_token = stripped(environment_variable("AWS_SESSION_TOKEN"));
  settings.keys_from = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  if (settings.key_id.empty() && settings.secret.empty()) {
    if (!profile && !chosen.empty()) {
      throw UsageError(fmt::format(
          "AWS_PROFILE is {}, but AWS's shared files have no such profile.\n  Change it, or unset it.", chosen));
    }
    Profile values = profile.value_or(Profile());
    // The keys beside a role are only those with which to assume it.
    if (values.contains("role_arn")) values.clear();
    settings.key_id = values["aws_access_key_id"];
    settings.secret = values["aws_secret_access_key"];
    settings.session_token = values["aws_session_token"];
    settings.keys_from = "the profile " + first_of({chosen, "default"});
    if (settings.key_id.empty() && !chosen.empty() && std::ranges::any_of(*profile, [](const auto& entry) {
          return entry.first == "role_arn" || entry.first == "credential_process" || entry.first.starts_with("sso_");
        })) {
      throw UsageError(fmt::format(
          "{} gets its keys from a service or a program, which flowtrain does not ask.\n  Set the variables that `aws "
          "configure export-credentials --format env` prints.",
          settings.keys_from));
    }
  }
  if (settings.key_id.empty() != settings.secret.empty()) {
    throw UsageError(fmt::format("{}: there is {}.\n  Give both, or neither to be anonymous.", settings.keys_from,
                                 settings.secret.empty() ? "a key's id but no secret" : "a secret but no key's id"));
  }
  if ((settings.key_id + settings.session_token).find_first_of("\r\n") != std::string::npos)
    throw UsageError(settings.keys_from + ": the key's id or the session token has a line break.\n  Remove that.");
}

std::string checked_endpoint(const std::string& text) try {
  const Address address = Address::parse(text);
  if (address.scheme == "s3" || !address.user.empty() || !address.query.empty()) throw UsageError("");
  const std::string name = address.name();
  return name.substr(0, name.find_last_not_of('/') + 1);
} catch (const UsageError&) {
  throw UsageError(
      "the endpoint for S3 is not the plain address of a server.\n  Set AWS_ENDPOINT_URL to one such as "
      "http://localhost:9000, without credentials.");
}

}  // namespace

AwsSettings AwsSettings::load() {
  const std::string chosen =
      first_of({environment_variable("AWS_PROFILE"), environment_variable("AWS_DEFAULT_PROFILE")});
  const std::string name = first_of({chosen, "default"});
  const std::string config = shared_file("AWS_CONFIG_FILE", "~/.aws/config");
  Profile values;
  bool exists = name == "default" && read_section(config, name, values);
  exists |= read_section(config, "profile " + name, values);
  exists |= read_section(shared_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"), name, values);

  AwsSettings settings;
  std::optional<Profile> profile = exists ? std::optional(values) : std::nullopt;
  choose_keys(chosen, profile, settings);
  settings.region = first_of({environment_variable("AWS_REGION"), environment_variable("AWS_DEFAULT_REGION"),
                              values["region"], settings.region});
  if (!is_region_name(settings.region))
    throw UsageError("the region for S3 is not valid.\n  Set AWS_REGION to one such as eu-west-1.");
  Profile services;
  if (values.contains("services")) read_section(config, "services " + values["services"], services);
  settings.endpoint = first_of({environment_variable("AWS_ENDPOINT_URL_S3"), environment_variable("AWS_ENDPOINT_URL"),
                                services["s3.endpoint_url"], values["s3.endpoint_url"], values["endpoint_url"]});
  if (!settings.endpoint.empty()) settings.endpoint = checked_endpoint(settings.endpoint);
  settings.ca_bundle = first_of({environment_variable("AWS_CA_BUNDLE"), values["ca_bundle"]});
  return settings;
}

std::string AwsSettings::bucket_url(const std::string& bucket) const {
  if (!endpoint.empty()) return endpoint + "/" + bucket;
  const std::string host = fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  // AWS's certificates cover one label, so a bucket with a dot in its name goes into the path.
  const bool is_label = bucket.find_first_of("._") == std::string::npos && ascii_lowercase(bucket) == bucket;
  return is_label ? fmt::format("https://{}.{}", bucket, host) : fmt::format("https://{}/{}", host, bucket);
}

bool is_region_name(const std::string& text) {
  return !text.empty() && text.size() <= 48 && percent_encoded(text) == text && text.find('.') == std::string::npos;
}

}  // namespace flowtrain::remote
