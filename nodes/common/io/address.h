#pragma once

// An address names a file on another machine, and may carry credentials. These functions take one apart, and keep the
// credentials out of whatever is shown or stored.

#include <string>
#include <string_view>

namespace flowtrain {

/// The parts of an http://, https:// or s3:// address.
struct Address {
  /// Throws UsageError, which shows none of the credentials, if the text is no such address.
  static Address parse(std::string_view text);

  /// The scheme, the host and any port that is not the scheme's usual one. Credentials belong to one origin.
  std::string origin() const { return scheme + "://" + host; }
  /// The address without credentials or query, by which messages call the file.
  std::string name() const { return origin() + path; }

  std::string scheme;    ///< In lower case.
  std::string user;      ///< With its percent signs decoded.
  std::string password;  ///< With its percent signs decoded.
  std::string host;      ///< With its port. For S3, it is the bucket.
  std::string path;      ///< As it was written. It is empty, or begins with a slash.
  std::string query;     ///< With its question mark. S3 has none, since a question mark is a wildcard there.
};

/// What stands in place of a query that may be a credential.
inline constexpr std::string_view hidden_query = "?REDACTED";

/// Whether the text begins with any scheme and "://".
bool is_address(std::string_view text);

/// A path or an address as a written job may have it: without user and password, and with `hidden_query` for any query
/// but the likes of "?download=true". Throws as Address::parse does.
std::string without_credentials(const std::string& path);

/// The path itself, or an address's name, whose suffix says what the file holds. Throws as Address::parse does.
std::string name_of_file(const std::string& path);

/// Takes the user, the password and the query out of whatever looks like an address within a message.
std::string hide_credentials(std::string_view message);

/// Writes each byte as %XX, but for letters, digits, "-._~" and those in `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
/// Turns each %XX into its byte. Any other percent sign stays.
std::string percent_decoded(std::string_view text);

}  // namespace flowtrain
