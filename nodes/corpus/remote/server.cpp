#include "nodes/corpus/remote/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "gpu/random.h"
#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/corpus/remote/object.h"

namespace flowtrain::remote {
namespace {

int count_in_variable(const char* name, int fallback) {
  constexpr uint64_t most = 100000;
  const std::string text = name != nullptr ? environment_variable(name) : "";
  if (text.empty()) return fallback;
  const uint64_t count = whole_number(text).value_or(0);
  if (count >= 1 && count <= most) return static_cast<int>(count);
  throw UsageError(
      fmt::format("{} must be a whole number from 1 to {}, and is {}.\n  Change it, or unset it.", name, most, text));
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Server::Server(const char* attempts_variable)
    : network_(Network::shared()),
      attempts_(count_in_variable(attempts_variable, count_in_variable("FLOWTRAIN_HTTP_ATTEMPTS", 10))),
      timeout_(count_in_variable("FLOWTRAIN_HTTP_TIMEOUT", 30)),
      ca_bundle_(environment_variable("CURL_CA_BUNDLE")) {
  if (ca_bundle_.empty()) ca_bundle_ = environment_variable("SSL_CERT_FILE");
}

Request Server::request_for(const std::string& url) const {
  return {.url = url, .ca_bundle = ca_bundle_, .timeout = timeout_};
}

std::optional<std::chrono::milliseconds> Server::back_off(int failures, const Response& response,
                                                          const std::string& problem) {
  using namespace std::chrono_literals;
  // A host that has never answered is more likely a slip than an outage. After one request has used up its attempts,
  // those for other files need not each wait as long.
  if (failures >= std::min(attempts_, given_up_ ? 2 : has_answered_ ? attempts_ : 6)) {
    given_up_ = true;
    return std::nullopt;
  }
  const auto now = std::chrono::steady_clock::now();
  if (!warned_ || (failures > 3 && now > *warned_ + 10s)) {
    warned_ = now;
    log::warning(problem + ". Trying again.");
  }
  if (failures == 0) return 0ms;
  const uint64_t longest = std::min(100 << std::min(failures - 1, 10), 15000);
  // Requests that failed together, on one machine or on many, should not come back together.
  const uint64_t jitter = Random(now.time_since_epoch().count(), "back-off").below(waits_++, longest / 2);
  const uint64_t asked = std::min<uint64_t>(whole_number(response.header("retry-after")).value_or(0), 60);
  return std::chrono::milliseconds(std::max(longest - jitter, 1000 * asked));
}

}  // namespace flowtrain::remote
