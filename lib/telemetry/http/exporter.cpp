#include "weir/telemetry/http/exporter.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <vector>

#include <microhttpd.h>
#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::telemetry {
namespace {

constexpr size_t kMostScrapers = 32;
constexpr size_t kLongestHttpRequest = 8192;
constexpr std::chrono::seconds kLongestScrape{10};

using Response = std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)>;

Response make_response(std::string_view body) {
  Response response(
      MHD_create_response_from_buffer(body.size(), const_cast<char*>(body.data()), MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  if (!response) throw std::bad_alloc();
  MHD_add_response_header(response.get(), "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
  MHD_add_response_header(response.get(), "Allow", "GET, HEAD");
  MHD_add_response_header(response.get(), "Connection", "close");
  return response;
}

}  // namespace

// libmicrohttpd speaks HTTP. It limits only idle time, and turns newcomers away when it is full, so this
// class cuts off the scrapers that are overdue or too many. Exporter's thread only, once it is made.
class Exporter::Daemon {
 public:
  Daemon(UniqueFd listener, std::function<std::string()> page) : page_(std::move(page)) {
    // Room for those that are cut off but not yet closed.
    constexpr unsigned kConnections = 2 * kMostScrapers;
    daemon_ = MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, &on_request, this,        //
                               MHD_OPTION_LISTEN_SOCKET, listener.get(),                     //
                               MHD_OPTION_CONNECTION_LIMIT, kConnections,                    //
                               MHD_OPTION_CONNECTION_MEMORY_LIMIT, 2 * kLongestHttpRequest,  //
                               MHD_OPTION_NOTIFY_CONNECTION, &on_connection, this, MHD_OPTION_END);
    if (daemon_ == nullptr) throw Error("cannot start the exporter");
    listener_ = std::move(listener);
    scrapers_.reserve(kMostScrapers);
  }

  ~Daemon() {
    MHD_quiesce_daemon(daemon_);  // so that it leaves the listener to its owner
    MHD_stop_daemon(daemon_);
  }

  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;

  void run(int stop) {
    pollfd watched[] = {{stop, POLLIN, 0},
                        {MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN, 0}};
    for (;;) {
      MHD_UNSIGNED_LONG_LONG wait_ms = 1000;
      MHD_get_timeout(daemon_, &wait_ms);
      poll(watched, std::size(watched), static_cast<int>(std::min<MHD_UNSIGNED_LONG_LONG>(wait_ms, 1000)));
      if (watched[0].revents != 0) return;

      const auto now = std::chrono::steady_clock::now();
      while (!scrapers_.empty() && scrapers_.front().deadline <= now) cut_off_oldest();
      errno = 0;
      MHD_run(daemon_);
      // A listener that cannot accept stays readable, so the loop would spin.
      if (errno == EMFILE || errno == ENFILE) poll(watched, 1, 100);
      fresh_page_.reset();
    }
  }

 private:
  struct Scraper {
    int socket;
    std::chrono::steady_clock::time_point deadline;
  };

  static void on_connection(void* self, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode event) noexcept {
    Daemon& daemon = *static_cast<Daemon*>(self);
    const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    std::erase_if(daemon.scrapers_, [&](const Scraper& scraper) { return scraper.socket == socket; });
    if (event != MHD_CONNECTION_NOTIFY_STARTED) return;
    if (daemon.scrapers_.size() == kMostScrapers) daemon.cut_off_oldest();
    daemon.scrapers_.push_back({socket, std::chrono::steady_clock::now() + kLongestScrape});
  }

  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* url, const char* method,
                               const char* /*version*/, const char* /*body*/, size_t* /*body_size*/,
                               void** /*context*/) noexcept {
    try {
      return static_cast<Daemon*>(self)->respond(connection, url, method);
    } catch (const std::exception&) {
      return MHD_NO;  // out of memory; the connection is closed
    }
  }

  MHD_Result respond(MHD_Connection* connection, std::string_view url, std::string_view method) {
    const auto refuse = [&](unsigned status, std::string_view why) {
      return MHD_queue_response(connection, status, make_response(why).get());
    };
    if (MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        kLongestHttpRequest)
      return refuse(MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "the request is too long\n");
    if (method != "GET" && method != "HEAD") return refuse(MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n");
    if (url != "/metrics") return refuse(MHD_HTTP_NOT_FOUND, "weir's metrics are at /metrics\n");
    if (!fresh_page_) make_page();
    return MHD_queue_response(connection, fresh_status_, fresh_page_.get());
  }

  void make_page() {
    try {
      fresh_page_ = make_response(page_());
      fresh_status_ = MHD_HTTP_OK;
    } catch (const Error& error) {
      fresh_page_ = make_response(fmt::format("{}\n", error.what()));
      fresh_status_ = MHD_HTTP_SERVICE_UNAVAILABLE;
    }
  }

  // libmicrohttpd sees the socket end, and closes it.
  void cut_off_oldest() {
    shutdown(scrapers_.front().socket, SHUT_RDWR);
    scrapers_.erase(scrapers_.begin());
  }

  const std::function<std::string()> page_;
  UniqueFd listener_;
  std::vector<Scraper> scrapers_;                       // the oldest first
  Response fresh_page_{nullptr, MHD_destroy_response};  // for all who ask in one round
  unsigned fresh_status_ = 0;
  MHD_Daemon* daemon_ = nullptr;
};

Exporter::Exporter(std::string_view where) : stop_(eventfd(0, EFD_CLOEXEC)) {
  const size_t colon = where.rfind(':');
  const std::string host(colon == std::string_view::npos ? "127.0.0.1" : where.substr(0, colon));
  const std::optional<uint64_t> port = parse_number(where.substr(colon + 1));
  const bool ipv6 = host.starts_with('[') && host.ends_with(']');
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port.value_or(0)))};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = four.sin_port};
  const int parsed = ipv6 ? inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &six.sin6_addr)
                          : inet_pton(AF_INET, host.c_str(), &four.sin_addr);
  if (!port || *port > UINT16_MAX || parsed != 1) {
    throw InputError(
        fmt::format("--metrics is {}; expected PORT, ADDRESS:PORT or [ADDRESS]:PORT, such as 9464",
                    quote_for_message(where)));
  }
  auto* const address = ipv6 ? reinterpret_cast<sockaddr*>(&six) : reinterpret_cast<sockaddr*>(&four);
  socklen_t size = ipv6 ? sizeof six : sizeof four;
  listener_ = UniqueFd(socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  // At boot weir starts ahead of the network, so the address may not be assigned yet. The option covers IPv6
  // too.
  const auto take_address = [&] {
    if (bind(listener_.get(), address, size) == 0) return true;
    is_assigned_ = errno != EADDRNOTAVAIL;
    return !is_assigned_ && setsockopt(listener_.get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof on) == 0 &&
           bind(listener_.get(), address, size) == 0;
  };
  if (!stop_ || !listener_ || setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      !take_address() || listen(listener_.get(), 128) != 0 ||
      getsockname(listener_.get(), address, &size) != 0) {
    throw_errno(fmt::format("cannot serve the metrics on {}:{}", host, *port));
  }
  port_ = ntohs(ipv6 ? six.sin6_port : four.sin_port);
  url_ = fmt::format("http://{}:{}/metrics", host, port_);
}

Exporter::~Exporter() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Exporter::start(std::function<std::string()> page) {
  thread_ = std::thread([daemon = std::make_unique<Daemon>(std::move(listener_), std::move(page)),
                         stop = stop_.get()] { daemon->run(stop); });
}

}  // namespace weir::telemetry
