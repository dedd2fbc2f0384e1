#include "weir/modules/balancer/watch/health_checker.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "weir/base/duration.h"
#include "weir/base/text.h"

namespace weir::balance {
namespace {

// Well within the usual limit of 1,024 descriptors, beside the control socket's clients.
constexpr size_t kMostChecksAtOnce = 256;
constexpr size_t kMostReplyBytes = 16 << 10;

std::string endpoint_text(const Check& check) {
  const std::string address = check.address.text();
  return fmt::format("{}:{}", check.address.ipv6 ? '[' + address + ']' : address, check.how.port);
}

}  // namespace

// One try of a check, on a connection of its own.
class HealthChecker::Attempt {
 public:
  Attempt(const Check& check, CURLM* transfers) : how_(check.how), transfers_(transfers) {
    if (!handle_) throw std::bad_alloc();
    const bool tls = how_.type == CheckType::Https;
    const std::string endpoint = endpoint_text(check);
    // The URL gives the name that the certificate must have. The connection goes to the backend all the same.
    set(CURLOPT_URL,
        fmt::format("{}://{}/", tls ? "https" : "http", tls && !how_.host.empty() ? how_.host : endpoint)
            .c_str());
    set(CURLOPT_CONNECT_TO, append(route_, "::" + endpoint));
    set(CURLOPT_PROXY, "");  // whatever the environment says
    set(CURLOPT_CONNECT_ONLY, how_.type == CheckType::Tcp ? 1L : 0L);
    set(CURLOPT_FORBID_REUSE, 1L);
    set(CURLOPT_FRESH_CONNECT, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_REQUEST_TARGET, how_.path.c_str());
    set(CURLOPT_USERAGENT, "weir");
    append(headers_, "Host: " + (how_.host.empty() ? endpoint : how_.host));
    set(CURLOPT_HTTPHEADER, append(headers_, "Connection: close"));
    if (tls) set_up_tls();
    set(CURLOPT_ERRORBUFFER, error_);
    set(CURLOPT_PRIVATE, this);
    set(CURLOPT_WRITEFUNCTION, take_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
    set(CURLOPT_OPENSOCKETDATA, this);
    if (curl_multi_add_handle(transfers_, handle_.get()) != CURLM_OK) throw std::bad_alloc();
  }
  ~Attempt() { curl_multi_remove_handle(transfers_, handle_.get()); }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  static void advance_all(CURLM* transfers) {
    int count = 0;
    curl_multi_perform(transfers, &count);
    while (const CURLMsg* message = curl_multi_info_read(transfers, &count)) {
      void* attempt = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &attempt);
      static_cast<Attempt*>(attempt)->result_ = message->data.result;
    }
  }

  bool is_done() const { return result_.has_value(); }
  // This host's own shortage says nothing of the backend.
  bool met_shortage() const {
    return result_ == CURLE_OUT_OF_MEMORY || socket_error_ == EMFILE || socket_error_ == ENFILE ||
           socket_error_ == ENOMEM || socket_error_ == ENOBUFS;
  }

  // Empty if it has passed. The status decides, even if the body is slow or broken.
  std::string failure() const {
    if (const long status = info(CURLINFO_RESPONSE_CODE); status >= 200)
      return status >= how_.lowest_status && status <= how_.highest_status ? ""
                                                                           : fmt::format("status {}", status);
    if (!result_) return "timed out";
    if (result_ == CURLE_OK && how_.type == CheckType::Tcp) return "";
    if (result_ == CURLE_OK || result_ == CURLE_GOT_NOTHING) return "no reply";
    if (result_ == CURLE_UNSUPPORTED_PROTOCOL || result_ == CURLE_WEIRD_SERVER_REPLY)
      return "the reply is not HTTP";
    if (const long cause = socket_error_ != 0 ? socket_error_ : info(CURLINFO_OS_ERRNO); cause != 0)
      return std::generic_category().message(static_cast<int>(cause));
    return printable(error_[0] != '\0' ? error_ : curl_easy_strerror(*result_));
  }

 private:
  using List = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

  static curl_slist* append(List& list, const std::string& text) {
    curl_slist* const head = curl_slist_append(list.get(), text.c_str());
    if (head == nullptr) throw std::bad_alloc();
    if (!list) list.reset(head);
    return head;
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    if (curl_easy_setopt(handle_.get(), option, value) == CURLE_OUT_OF_MEMORY) throw std::bad_alloc();
  }

  long info(CURLINFO what) const {
    long value = 0;
    curl_easy_getinfo(handle_.get(), what, &value);
    return value;
  }

  void set_up_tls() {
    set(CURLOPT_SSL_VERIFYPEER, how_.verify ? 1L : 0L);
    set(CURLOPT_SSL_VERIFYHOST, how_.verify ? 2L : 0L);
    set(CURLOPT_SSL_SESSIONID_CACHE, 0L);  // a resumed session would not show that a certificate has expired
    if (!how_.ca.empty()) set(CURLOPT_CAINFO, how_.ca.c_str());
    // Without a folder beside it, only the file is trusted, and libcurl need not parse it for each check.
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    set(CURLOPT_CA_CACHE_TIMEOUT, 60L);
  }

  // Reading to the end spares the backend a reset, which it would log.
  static size_t take_body(char* /*data*/, size_t /*one*/, size_t size, void* self) {
    return (static_cast<Attempt*>(self)->received_ += size) <= kMostReplyBytes ? size : 0;
  }

  static curl_socket_t open_socket(void* self, curlsocktype /*purpose*/, curl_sockaddr* to) {
    const int fd = socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    if (fd < 0) static_cast<Attempt*>(self)->socket_error_ = errno;
    return fd;
  }

  const HealthSpec& how_;
  CURLM* transfers_;
  List route_{nullptr, curl_slist_free_all};
  List headers_{nullptr, curl_slist_free_all};
  char error_[CURL_ERROR_SIZE] = {};
  std::optional<CURLcode> result_;
  size_t received_ = 0;
  int socket_error_ = 0;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

HealthChecker::HealthChecker(Log log) : log_(std::move(log)) {}
HealthChecker::~HealthChecker() = default;

void HealthChecker::watch(const std::set<Check>& checks) {
  if (std::erase_if(checks_, [&](const auto& entry) { return !checks.contains(entry.first); }) != 0)
    changed_ = true;
  for (const Check& check : checks) checks_.try_emplace(check);
}

bool HealthChecker::step(std::chrono::milliseconds patience, int wakeup) {
  using Entry = decltype(checks_)::value_type;
  if (!transfers_) {
    static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
    CURLM* const transfers = kStarted == CURLE_OK ? curl_multi_init() : nullptr;
    if (transfers == nullptr) throw std::bad_alloc();
    transfers_.reset(transfers, curl_multi_cleanup);
  }
  const Clock::time_point now = Clock::now();
  Clock::time_point until = now + patience;
  std::vector<Entry*> running;
  std::vector<Entry*> due;
  for (Entry& entry : checks_) {
    if (entry.second.attempt) {
      running.push_back(&entry);
    } else if (entry.second.due <= now) {
      due.push_back(&entry);
    } else {
      until = std::min(until, entry.second.due);
    }
  }
  // The longest overdue go first, so that backends which time out cannot starve the others.
  std::sort(due.begin(), due.end(), [](Entry* a, Entry* b) { return a->second.due < b->second.due; });
  for (Entry* entry : due) {
    if (running.size() == kMostChecksAtOnce) break;
    begin(entry->first, entry->second);
    running.push_back(entry);
  }
  for (const Entry* entry : running) until = std::min(until, entry->second.due);

  curl_waitfd extra{.fd = wakeup, .events = CURL_WAIT_POLLIN};
  int active = 0;
  curl_multi_poll(transfers_.get(), &extra, 1, changed_ ? 0 : static_cast<int>(time_left(until).count()),
                  &active);
  const Clock::time_point looked = Clock::now();
  Attempt::advance_all(transfers_.get());

  for (Entry* entry : running) {
    auto& [check, progress] = *entry;
    // While there is work to do, a check may be waiting for this thread and not for its backend.
    const std::chrono::milliseconds grace(active > 0 || progress.began >= now ? check.how.timeout_ms : 0);
    if (progress.attempt->met_shortage()) {
      progress.attempt.reset();
    } else if (progress.attempt->is_done() || looked >= progress.due + grace) {
      conclude(check, progress, progress.attempt->failure());
    }
  }
  return std::exchange(changed_, false);
}

void HealthChecker::begin(const Check& check, Progress& progress) {
  progress.began = Clock::now();
  progress.due = progress.began + std::chrono::milliseconds(check.how.timeout_ms);
  progress.attempt = std::make_unique<Attempt>(check, transfers_.get());
}

void HealthChecker::conclude(const Check& check, Progress& progress, const std::string& failure) {
  progress.attempt.reset();
  progress.due = progress.began + std::chrono::milliseconds(check.how.interval_ms);

  const bool passed = failure.empty();
  const std::optional<Health> before = progress.health;
  Health next{before ? before->up : passed, failure};
  progress.contrary = passed == next.up ? 0 : progress.contrary + 1;
  if (progress.contrary >= (passed ? check.how.rise : check.how.fall)) {
    next.up = passed;
    progress.contrary = 0;
  }
  progress.health = next;
  changed_ = changed_ || before != next;
  if (next.up != (!before || before->up))
    log_(fmt::format("backend {} is {}", endpoint_text(check), next.up ? "up" : "down: " + failure));
}

std::map<Check, Health> HealthChecker::results() const {
  std::map<Check, Health> known;
  for (const auto& [check, progress] : checks_) {
    if (progress.health) known.emplace_hint(known.end(), check, *progress.health);
  }
  return known;
}

}  // namespace weir::balance
