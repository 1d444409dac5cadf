#include "nodes/corpus/remote/network.h"

#include <curl/curl.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <list>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "graph/fibers.h"
#include "nodes/common/io/address.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain::remote {

/// What a ticket and the network's thread share.
struct Ticket::Link {
  std::mutex mutex;                           ///< The thread holds this while it calls the transfer.
  std::atomic<Transfer*> transfer = nullptr;  ///< It is null once the transfer is cancelled.
  std::atomic<bool> resumed = false;
};

namespace {

using Clock = std::chrono::steady_clock;

/// Further requests wait for their turn. Those that are paused do not count, since their readers may be waiting for
/// the others.
constexpr long most_connections = 64;

static_assert(CURL_MAX_WRITE_SIZE <= Transfer::most_bytes);

bool may_pass(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_PARTIAL_FILE:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_RECV_ERROR: return true;
    default: return false;
  }
}

std::string_view without_margins(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// One request and its response.
class Exchange {
 public:
  Exchange(CURLM* multi, Ticket::Link& link, const Request& request) : multi_(multi), link_(link) {
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);  // An object's key may have ".." as a part.
    // With HTTP/2, a paused stream would pile up in memory, and parallel ranges would share one connection.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_USERAGENT, "flowtrain");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_BUFFERSIZE, 64L << 10);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.timeout.count()));
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout.count()));
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
    set(CURLOPT_QUICK_EXIT, 1L);  // A cancelled request does not wait for its name server.
#endif
    if (!request.range.empty()) set(CURLOPT_RANGE, request.range.c_str());
    if (!request.ca_bundle.empty()) set(CURLOPT_CAINFO, request.ca_bundle.c_str());
    set_credentials(request);
    // libcurl would sign this header, and the proxies before some S3 services rewrite it.
    if (request.aws_region.empty()) headers_ = curl_slist_append(nullptr, "Accept-Encoding: identity");
    for (const std::string& header : request.headers) headers_ = curl_slist_append(headers_, header.c_str());
    set(CURLOPT_HTTPHEADER, headers_);
    set(CURLOPT_ERRORBUFFER, error_);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_PRIVATE, this);
    if (!result_ && curl_multi_add_handle(multi_, easy_) != CURLM_OK) end(CURLE_FAILED_INIT);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    curl_multi_remove_handle(multi_, easy_);
    curl_easy_cleanup(easy_);
    curl_slist_free_all(headers_);
  }

  bool paused() const { return paused_; }
  bool ended() const { return result_.has_value(); }
  void end(CURLcode code) { result_ = result_.value_or(code); }

  void resume() {
    if (!std::exchange(paused_, false)) return;
    if (const CURLcode code = curl_easy_pause(easy_, CURLPAUSE_CONT); code != CURLE_OK) end(code);
  }

  /// The response of an exchange that has ended.
  const Response& outcome() {
    const char* redirect = nullptr;
    curl_easy_getinfo(easy_, CURLINFO_REDIRECT_URL, &redirect);
    response_.redirect = redirect != nullptr ? redirect : location();
    if (*result_ != CURLE_OK && !had_enough_) {
      response_.failure = hide_credentials(without_margins(error_[0] != 0 ? error_ : curl_easy_strerror(*result_)));
      response_.lasting = !may_pass(*result_);
    } else if (response_.status == 0) {
      response_.failure = "the connection closed within the headers";
    }
    return response_;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(easy_, option, value); code != CURLE_OK) end(code);
  }

  /// Resolves the Location header, which libcurl does only once it has read the whole body.
  std::string location() const {
    const std::string header = response_.header("location");
    const char* base = nullptr;
    curl_easy_getinfo(easy_, CURLINFO_EFFECTIVE_URL, &base);
    const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
    char* text = nullptr;
    if (header.empty() || curl_url_set(url.get(), CURLUPART_URL, base, 0) != CURLUE_OK ||
        curl_url_set(url.get(), CURLUPART_URL, header.c_str(), 0) != CURLUE_OK ||
        curl_url_get(url.get(), CURLUPART_URL, &text, 0) != CURLUE_OK)
      return {};
    const std::unique_ptr<char, void (*)(void*)> owned(text, curl_free);
    return text;
  }

  void set_credentials(const Request& request) {
    if (request.user.empty() && request.password.empty()) {
      if (request.uses_netrc) set(CURLOPT_NETRC, long{CURL_NETRC_OPTIONAL});
      return;
    }
    set(CURLOPT_USERNAME, request.user.c_str());
    set(CURLOPT_PASSWORD, request.password.c_str());
    if (!request.aws_region.empty()) set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request.aws_region + ":s3").c_str());
  }

  static size_t on_header(char* bytes, size_t /*one*/, size_t count, void* data) {
    Exchange& self = *static_cast<Exchange*>(data);
    const std::string_view line = without_margins({bytes, count});
    const size_t colon = line.find(':');
    if (line.empty()) {
      long status = 0;
      curl_easy_getinfo(self.easy_, CURLINFO_RESPONSE_CODE, &status);
      if (status >= 200) self.response_.status = static_cast<int>(status);
    } else if (colon != std::string_view::npos && self.response_.status == 0) {
      self.response_.headers[ascii_lowercase(line.substr(0, colon))] = without_margins(line.substr(colon + 1));
    }
    return self.response_.headers.size() > 1000 ? 0 : count;
  }

  static size_t on_body(char* bytes, size_t /*one*/, size_t count, void* data) {
    Exchange& self = *static_cast<Exchange*>(data);
    const std::lock_guard lock(self.link_.mutex);
    Transfer* transfer = self.link_.transfer;
    const Flow flow = transfer != nullptr ? transfer->receive(self.response_, {bytes, count}) : Flow::enough;
    self.paused_ = flow == Flow::pause;
    self.had_enough_ = flow == Flow::enough;
    return self.paused_ ? CURL_WRITEFUNC_PAUSE : self.had_enough_ ? 0 : count;
  }

  CURLM* multi_;
  Ticket::Link& link_;
  CURL* easy_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  char error_[CURL_ERROR_SIZE] = {};
  Response response_;
  std::optional<CURLcode> result_;
  bool paused_ = false;
  bool had_enough_ = false;
};

}  // namespace

class Network::Loop {
 public:
  Loop() {
    static const CURLcode ready = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (ready == CURLE_OK) multi_.reset(curl_multi_init());
    if (!multi_) throw std::runtime_error("libcurl cannot start.\n  Check the limit on open files, `ulimit -n`.");
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, most_connections);
    thread_ = graph::start_thread([this] { run(); });
  }
  ~Loop() {
    closing_ = true;
    wake();
  }

  void add(std::shared_ptr<Ticket::Link> link) {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back({std::move(link)});
    wake();
  }

  void wake() { curl_multi_wakeup(multi_.get()); }

 private:
  struct Entry {
    std::shared_ptr<Ticket::Link> link;
    Clock::time_point due;               ///< When the next request may begin.
    std::unique_ptr<Exchange> exchange;  ///< It is null between requests.
  };

  void run() {
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    while (!closing_) {
      int count = 0;
      curl_multi_perform(multi_.get(), &count);
      while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
        Exchange* exchange = nullptr;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
        if (message->msg == CURLMSG_DONE) exchange->end(message->data.result);
      }
      std::erase_if(entries_, [](Entry& entry) { return !tend(entry); });
      const auto wait = std::chrono::ceil<std::chrono::milliseconds>(begin_requests());
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(wait.count()), nullptr);
    }
  }

  /// Resumes or finishes the entry's exchange. Returns whether its transfer goes on.
  static bool tend(Entry& entry) {
    Ticket::Link& link = *entry.link;
    if (entry.exchange && link.resumed.exchange(false)) entry.exchange->resume();
    if (!entry.exchange || !entry.exchange->ended()) return link.transfer != nullptr;
    const std::lock_guard lock(link.mutex);
    Transfer* transfer = link.transfer;
    const auto wait = transfer != nullptr ? transfer->finish(entry.exchange->outcome()) : std::nullopt;
    entry.exchange.reset();
    if (wait) entry.due = Clock::now() + *wait;
    return wait.has_value();
  }

  /// Begins the requests that are due, as far as there is room. Returns how long the thread may sleep.
  Clock::duration begin_requests() {
    {
      const std::lock_guard lock(mutex_);
      entries_.splice(entries_.end(), arrivals_);
    }
    auto busy =
        std::ranges::count_if(entries_, [](const Entry& entry) { return entry.exchange && !entry.exchange->paused(); });
    const Clock::time_point now = Clock::now();
    Clock::duration sleep = std::chrono::seconds(10);
    for (Entry& entry : entries_) {
      if (busy >= most_connections) break;
      if (entry.exchange) continue;
      sleep = std::clamp(entry.due - now, Clock::duration::zero(), sleep);
      if (entry.due > now) continue;
      const std::lock_guard lock(entry.link->mutex);
      if (Transfer* transfer = entry.link->transfer)
        entry.exchange = std::make_unique<Exchange>(multi_.get(), *entry.link, transfer->next_request());
      ++busy;
    }
    return sleep;
  }

  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{nullptr, curl_multi_cleanup};
  std::list<Entry> entries_;  ///< Only the thread touches these.
  std::mutex mutex_;
  std::list<Entry> arrivals_;
  std::atomic<bool> closing_ = false;
  std::jthread thread_;  // The thread comes last, so that it is joined before the other members are destroyed.
};

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::shared_ptr<Network> Network::shared() {
  static std::mutex mutex;
  static std::weak_ptr<Network> current;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Network> network = current.lock();
  if (!network) current = network = std::make_shared<Network>();
  return network;
}

Network::Network() : loop_(std::make_unique<Loop>()) {}

Network::~Network() = default;

Ticket::Ticket(Network& network, Transfer& transfer) : network_(network), link_(std::make_shared<Link>()) {
  link_->transfer = &transfer;
  network_.loop_->add(link_);
}

Ticket::~Ticket() {
  const std::lock_guard lock(link_->mutex);
  link_->transfer = nullptr;
  network_.loop_->wake();
}

void Ticket::resume() {
  link_->resumed = true;
  network_.loop_->wake();
}

}  // namespace flowtrain::remote
