#include "weir/modules/sets/download.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/base/unique_fd.h"
#include "weir/input/input_file.h"

namespace weir {
namespace {

constexpr long kMostRedirects = 5;
constexpr size_t kLongestUrl = 4096;
constexpr size_t kLongestValidator = 512;

class Url {
 public:
  explicit Url(const std::string& text) {
    if (!handle_) throw std::bad_alloc();
    const CURLUcode code = text.find('\0') != std::string::npos
                               ? CURLUE_MALFORMED_INPUT
                               : curl_url_set(handle_.get(), CURLUPART_URL, text.c_str(), 0);
    if (code != CURLUE_OK) {
      throw InputError(
          fmt::format("this is no URL such as https://example.org/drop.txt ({})", curl_url_strerror(code)));
    }
  }

  // Empty if it has none.
  std::string get(CURLUPart part) const {
    char* text = nullptr;
    curl_url_get(handle_.get(), part, &text, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text != nullptr ? text : "";
  }
  void remove(CURLUPart part) { curl_url_set(handle_.get(), part, nullptr, 0); }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_{curl_url(), curl_url_cleanup};
};

// The body goes to a file in memory, so that a gzipped one is read as any other list's file is.
class Transfer {
 public:
  Transfer(const FeedSpec& feed, const Validators& held, std::stop_token stop)
      : feed_(feed), stop_(std::move(stop)) {
    static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (kStarted == CURLE_OK) handle_.reset(curl_easy_init());
    if (!handle_) throw Error("libcurl could not be started");
    if (!body_) throw_errno("cannot make a file in memory");
    if (!held.etag.empty()) add_header("If-None-Match: " + held.etag);
    if (!held.last_modified.empty()) add_header("If-Modified-Since: " + held.last_modified);

    set(CURLOPT_URL, feed.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, Url(feed.url).get(CURLUPART_SCHEME) == "https" ? "https" : "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMostRedirects);
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "weir/" WEIR_VERSION);
    set(CURLOPT_ACCEPT_ENCODING, "");
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(feed.time_limit().count()));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_QUICK_EXIT, 1L);  // or a resolver that hangs would outlast the time limit
    set(CURLOPT_ERRORBUFFER, error_);
    set(CURLOPT_WRITEFUNCTION, on_data);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  Download run() {
    const CURLcode code = curl_easy_perform(handle_.get());
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (size_ > feed_.max_size)
      throw Error(fmt::format("the list is larger than its `max_size` of {} bytes", feed_.max_size));
    if (code == CURLE_OPERATION_TIMEDOUT)
      throw Error("the download did not end within its `timeout` of " + print_duration(feed_.time_limit()));
    if (code != CURLE_OK && code != CURLE_HTTP_RETURNED_ERROR)
      throw Error(printable(error_[0] != '\0' ? error_ : curl_easy_strerror(code)));
    if (status == 304 && headers_) return {};
    if (status != 200) throw Error(fmt::format("the server answered with the status {}", status));

    constexpr size_t kMebibyte = size_t{1} << 20;
    const size_t most_unpacked = (feed_.max_size + kMebibyte - 1) / kMebibyte * kMebibyte;
    return {read_whole_file(fmt::format("/proc/self/fd/{}", body_.get()), most_unpacked), validators()};
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(handle_.get(), option, value); code != CURLE_OK)
      throw Error(fmt::format("libcurl refuses an option: {}", curl_easy_strerror(code)));
  }

  void add_header(const std::string& line) {
    curl_slist* const head = curl_slist_append(headers_.get(), line.c_str());
    if (head == nullptr) throw std::bad_alloc();
    if (!headers_) headers_.reset(head);
  }

  // Of the last answer. Empty if it has none that is fit to send back.
  std::string header(const char* name) const {
    curl_header* found = nullptr;
    if (curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return {};
    const std::string_view value = found->value;
    const bool is_plain = std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; });
    return std::string(is_plain && value.size() <= kLongestValidator ? value : "");
  }

  // A list that was changed in the second of the answer may change again in it, and keep its date.
  Validators validators() const {
    Validators given{header("ETag"), header("Last-Modified")};
    const time_t now = curl_getdate(header("Date").c_str(), nullptr);
    if (now != -1 && curl_getdate(given.last_modified.c_str(), nullptr) >= now) given.last_modified.clear();
    return given;
  }

  static size_t on_data(char* data, size_t /*one*/, size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.size_ += size;
    if (transfer.size_ > transfer.feed_.max_size) return 0;
    return static_cast<size_t>(std::max<ssize_t>(write(transfer.body_.get(), data, size), 0));
  }
  static int on_progress(void* self, curl_off_t /*total*/, curl_off_t /*so_far*/, curl_off_t /*to_send*/,
                         curl_off_t /*sent*/) {
    return static_cast<Transfer*>(self)->stop_.stop_requested() ? 1 : 0;
  }

  const FeedSpec& feed_;
  const std::stop_token stop_;
  const UniqueFd body_{memfd_create("weir-feed", MFD_CLOEXEC)};
  uint64_t size_ = 0;
  char error_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{nullptr, curl_easy_cleanup};
};

}  // namespace

void require_feed_url(const std::string& url) {
  if (url.size() > kLongestUrl) throw InputError(fmt::format("a URL has at most {} bytes", kLongestUrl));
  const std::string scheme = Url(url).get(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https")
    throw InputError(
        "a set's `url` starts with http:// or https://; for a list on this machine, write `file`");
}

std::string shown_url(const std::string& url) {
  Url parts(url);
  const bool has_query = !parts.get(CURLUPART_QUERY).empty();
  for (const CURLUPart part : {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY, CURLUPART_FRAGMENT})
    parts.remove(part);
  return printable(parts.get(CURLUPART_URL)) + (has_query ? "?..." : "");
}

Download download(const FeedSpec& feed, const Validators& held, const std::stop_token& stop) {
  return Transfer(feed, held, stop).run();
}

}  // namespace weir
