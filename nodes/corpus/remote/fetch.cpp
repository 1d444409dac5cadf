#include "nodes/corpus/remote/fetch.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "graph/buffer.h"
#include "nodes/common/io/address.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain::remote {
namespace {

constexpr int most_redirects = 10;
constexpr int most_adaptations = 3;
constexpr size_t longest_error_body = 16 << 10;

bool is_for_receiver(int status) { return status == 200 || status == 206 || status == 416; }

bool is_passing_status(int status) {
  return status == 408 || status == 425 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

std::string describe_answer(int status, const std::string& code) {
  static const std::map<int, std::string> phrases{{400, "Bad Request"},
                                                  {401, "Unauthorized"},
                                                  {403, "Forbidden"},
                                                  {404, "Not Found"},
                                                  {407, "Proxy Authentication Required"},
                                                  {410, "Gone"},
                                                  {429, "Too Many Requests"},
                                                  {500, "Internal Server Error"},
                                                  {502, "Bad Gateway"},
                                                  {503, "Service Unavailable"},
                                                  {504, "Gateway Timeout"}};
  const std::string phrase = !code.empty() ? code : phrases.contains(status) ? phrases.at(status) : "";
  return fmt::format("the server answers {}{}", status, phrase.empty() ? "" : " (" + phrase + ")");
}

}  // namespace

Fetch::Fetch(Server& server, Target target, Receiver& receiver)
    : server_(server), target_(std::move(target)), receiver_(receiver), ticket_(server.network(), *this) {}

void Fetch::await(uint64_t progress, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] {
    if (ended_ || receiver_.progress() >= progress) return true;
    awaited_ = std::min(awaited_, progress);
    return false;
  });
  if (receiver_.progress() >= progress) return;
  if (!ended_) throw graph::Stopped();
  if (error_) std::rethrow_exception(error_);
}

bool Fetch::failed() {
  const std::lock_guard lock(mutex_);
  return error_ != nullptr;
}

void Fetch::make_room(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  change();
  if (std::exchange(paused_, false)) ticket_.resume();
}

Request Fetch::next_request() {
  const std::lock_guard lock(mutex_);
  if (url_.empty()) {
    remembered_ = target_.location != nullptr && !target_.location->empty();
    url_ = remembered_ ? *target_.location : target_.url();
    redirects_ = 0;
  }
  progress_before_ = receiver_.progress();
  begun_.reset();
  error_body_.clear();
  Request request = server_.request_for(url_);
  request.range = receiver_.range();
  return request;
}

Flow Fetch::begin_once(const Response& response) {
  if (!begun_) begun_ = receiver_.begin(response);
  return *begun_;
}

Flow Fetch::receive(const Response& response, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (!is_for_receiver(response.status)) {
    error_body_ += bytes;
    return error_body_.size() < longest_error_body ? Flow::more : Flow::enough;
  }
  try {
    if (error_ || begin_once(response) == Flow::enough || response.status == 416) return Flow::enough;
    const Flow flow = receiver_.take(bytes);
    paused_ = flow == Flow::pause;
    if (receiver_.progress() >= awaited_) {
      awaited_ = UINT64_MAX;
      changed_.notify_all();
    }
    return flow;
  } catch (const std::exception&) {
    error_ = std::current_exception();
    return Flow::enough;
  }
}

Fetch::Wait Fetch::finish(const Response& response) {
  const std::lock_guard lock(mutex_);
  try {
    if (const Wait wait = error_ ? std::nullopt : judge(response)) return wait;
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  ended_ = true;
  changed_.notify_all();
  return std::nullopt;
}

Fetch::Wait Fetch::judge(const Response& response) {
  constexpr std::chrono::milliseconds at_once{0};
  if (response.status != 0) server_.note_answer();
  const std::string url = std::exchange(url_, "");
  if (is_for_receiver(response.status)) {
    begin_once(response);
    if (target_.location != nullptr && redirects_ > 0) *target_.location = url;
    const bool complete = receiver_.complete(response.failure.empty());
    const bool advanced = receiver_.progress() > progress_before_;
    if (complete || advanced) server_.note_progress();
    if (complete) return std::nullopt;
    failures_ = advanced ? 0 : failures_ + 1;
    // A server may send less of a range than it was asked for.
    if (advanced && response.failure.empty()) return at_once;
    return try_again(response, response.failure.empty() ? "the answer ends early" : response.failure);
  }
  if (adaptations_ < most_adaptations && server_.adapt(response, error_body_)) {
    ++adaptations_;
    return at_once;
  }
  if (!response.redirect.empty() && response.status / 100 == 3) {
    url_ = url;
    follow(response.redirect);
    return at_once;
  }
  // A redirect often leads to a signed address, which expires.
  if (remembered_) {
    target_.location->clear();
    return at_once;
  }
  const std::string code = word_in_error(error_body_, "Code");
  if (response.status != 0 && !is_passing_status(response.status) && code != "RequestTimeout") refuse(response);
  ++failures_;
  return try_again(response, response.status == 0 ? response.failure : describe_answer(response.status, code));
}

void Fetch::follow(const std::string& redirect) {
  const auto fail = [&](const std::string& cause) {
    return std::runtime_error(cannot(cause) + ".\n  Check the address, or download the file and name the copy.");
  };
  if (++redirects_ > most_redirects) throw fail(fmt::format("it redirects more than {} times", most_redirects));
  const std::string scheme = ascii_lowercase(redirect.substr(0, redirect.find(':')));
  if (scheme != "http" && scheme != "https") throw fail("it redirects to an address that is not HTTP or HTTPS");
  if (scheme == "http" && url_.starts_with("https:")) throw fail("it redirects from HTTPS to plain HTTP");
  try {
    const Address next = Address::parse(redirect);
    url_ = next.name() + next.query;
  } catch (const UsageError&) {
    throw fail("it redirects to an address that is not valid");
  }
}

Fetch::Wait Fetch::try_again(const Response& response, const std::string& cause) {
  if (response.lasting) {
    const bool of_trust = ascii_lowercase(cause).find("certificate") != std::string::npos;
    throw std::runtime_error(cannot(cause) + (of_trust
                                                  ? ".\n  Check the host's name, or name the certificates to trust "
                                                    "in CURL_CA_BUNDLE."
                                                  : ".\n  Check the address."));
  }
  if (const Wait wait = server_.back_off(failures_, response, cannot(cause))) return wait;
  throw std::runtime_error(fmt::format(
      "{}, after {}.\n  Check the address and the network, then run again. FLOWTRAIN_HTTP_ATTEMPTS sets the limit.",
      cannot(cause), counted(failures_, "attempt")));
}

void Fetch::refuse(const Response& response) const {
  const std::string code = word_in_error(error_body_, "Code");
  const bool of_access = response.status == 401 || response.status == 403 || code.ends_with("Token");
  const std::string way_out = code == "RequestTimeTooSkewed" ? "Set this machine's clock."
                              : code == "InvalidObjectState" ? "Restore the object from its archive first."
                              : of_access                    ? server_.advice_on_access()
                                                             : "Check the address.";
  throw Refusal(fmt::format("{}.\n  {}", cannot(describe_answer(response.status, code)), way_out), response.status,
                code);
}

std::string Fetch::cannot(const std::string& cause) const {
  return fmt::format("cannot {} {}: {}", target_.verb, target_.name, cause);
}

std::string word_in_error(const std::string& body, const std::string& tag) {
  const size_t open = body.find("<" + tag + ">");
  if (open == std::string::npos) return "";
  const size_t start = open + tag.size() + 2;
  const std::string word = body.substr(start, body.find('<', start) - start);
  return word.size() <= 48 && percent_encoded(word) == word ? word : "";
}

}  // namespace flowtrain::remote
