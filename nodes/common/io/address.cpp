#include "nodes/common/io/address.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "nodes/common/errors.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool is_ascii_alphanumeric(char letter) {
  return (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return is_ascii_alphanumeric(letter) || punctuation.find(letter) != nowhere;
  });
}

bool is_host_and_port(std::string_view host) {
  if (const size_t colon = host.rfind(':'); colon != nowhere && !host.ends_with(']')) {
    uint16_t port = 0;
    const char* end = host.data() + host.size();
    const std::from_chars_result read = std::from_chars(host.data() + colon + 1, end, port);
    if (read.ec != std::errc() || read.ptr != end) return false;
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) return is_made_of(host.substr(1, host.size() - 2), ":.%");
  return is_made_of(host, ".-_");
}

/// Whether each of the query's parameters is one that is known to be no credential.
bool is_public_query(std::string_view query) {
  constexpr std::array<std::string_view, 9> known{"download", "dl",  "raw",      "inline", "file",
                                                  "filename", "ref", "revision", "f"};
  while (!query.empty()) {
    query.remove_prefix(1);
    if (std::ranges::count(known, query.substr(0, query.find_first_of("=&;"))) == 0) return false;
    query.remove_prefix(std::min(query.size(), query.find_first_of("&;")));
  }
  return true;
}

void parse_bucket(std::string_view rest, Address& address) {
  address.host = rest.substr(0, rest.find('/'));
  address.path = rest.substr(address.host.size());
  if (is_made_of(address.host, ".-_")) return;
  throw UsageError(
      "the address does not begin with a bucket's name.\n  Write s3://BUCKET/KEY, and give any credentials in "
      "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
}

void parse_location(std::string_view rest, Address& address) {
  rest = rest.substr(0, rest.find('#'));
  std::string_view host = rest.substr(0, rest.find_first_of("/?"));
  rest.remove_prefix(host.size());
  if (const size_t at = host.rfind('@'); at != nowhere) {
    const size_t colon = std::min(at, host.find(':'));
    address.user = percent_decoded(host.substr(0, colon));
    if (colon < at) address.password = percent_decoded(host.substr(colon + 1, at - colon - 1));
    host.remove_prefix(at + 1);
  }
  if (!is_host_and_port(host)) {
    throw UsageError(
        "the address has no valid host and port.\n  Check them. In a password, write / as %2F, ? as %3F and # as %23.");
  }
  if (host.ends_with(address.scheme == "http" ? ":80" : ":443")) host = host.substr(0, host.rfind(':'));
  address.host = ascii_lowercase(host);
  address.path = rest.substr(0, rest.find('?'));
  address.query = rest.substr(address.path.size());
}

}  // namespace

Address Address::parse(std::string_view text) {
  if (!is_address(text)) throw UsageError("it is no address.\n  Begin it with http:// or https://.");
  Address address{.scheme = ascii_lowercase(text.substr(0, text.find(':')))};
  const std::string_view rest = text.substr(address.scheme.size() + 3);
  if (address.scheme == "s3") {
    parse_bucket(rest, address);
  } else if (address.scheme == "http" || address.scheme == "https") {
    parse_location(rest, address);
  } else {
    throw UsageError(fmt::format(
        "flowtrain does not read {}:// addresses.\n  Give a path, or an http://, https:// or s3:// address.",
        address.scheme));
  }
  return address;
}

bool is_address(std::string_view text) {
  const size_t end = text.find("://");
  return end != nowhere && is_made_of(text.substr(0, end), "+");
}

std::string without_credentials(const std::string& path) {
  if (!is_address(path)) return path;
  const Address address = Address::parse(path);
  return address.name().append(is_public_query(address.query) ? std::string_view(address.query) : hidden_query);
}

std::string name_of_file(const std::string& path) { return is_address(path) ? Address::parse(path).name() : path; }

std::string hide_credentials(std::string_view message) {
  std::string shown;
  // An address that was taken for a path has lost one of its two slashes.
  for (size_t colon = 0; (colon = message.find(":/")) != nowhere;) {
    const size_t start = std::min(message.size(), message.find_first_not_of('/', colon + 1));
    const std::string scheme =
        ascii_lowercase(message.substr(colon - std::min<size_t>(colon, 5), std::min<size_t>(colon, 5)));
    const bool web = scheme.ends_with("http") || scheme == "https";
    shown += message.substr(0, start);
    message.remove_prefix(start);
    if (!web && start < colon + 3) continue;
    std::string_view word = message.substr(0, message.find_first_of(" \t\n\""));
    message.remove_prefix(word.size());
    // A password may hold a slash that should have been encoded, and then a colon comes before that.
    const std::string_view host = word.substr(0, word.find('/'));
    const size_t at = host.find('@') != nowhere ? host.rfind('@') : is_host_and_port(host) ? nowhere : word.find('@');
    if (at != nowhere) word.remove_prefix(at + 1);
    const size_t query = web ? word.find('?') : nowhere;
    shown += word.substr(0, query);
    if (query != nowhere) shown += is_public_query(word.substr(query)) ? word.substr(query) : hidden_query;
  }
  return shown.append(message);
}

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    if (is_made_of({&letter, 1}, "-._~") || kept.find(letter) != nowhere) {
      encoded += letter;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool encoded =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += encoded ? static_cast<char>(byte) : text[at];
    if (encoded) at += 2;
  }
  return decoded;
}

}  // namespace flowtrain
