#include "weir/telemetry/exporter.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <vector>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::monitor {
namespace {

constexpr size_t kMostScrapers = 32;
constexpr size_t kLongestHttpRequest = 8192;
constexpr std::chrono::seconds kLongestScrape{10};

using Response = std::shared_ptr<const std::string>;

Response make_response(std::string_view status, std::string_view body) {
  return std::make_shared<const std::string>(fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
      status, body.size(), body));
}

Response page_response(const std::function<std::string()>& page) {
  try {
    return make_response("200 OK", page());
  } catch (const Error& error) {
    return make_response("503 Service Unavailable", fmt::format("{}\n", error.what()));
  }
}

struct Scraper {
  void receive() {
    char piece[2048];
    const ssize_t got = recv(socket.get(), piece, sizeof piece, 0);
    if (got <= 0) {
      done = got == 0 || errno != EAGAIN;
      return;
    }
    request.append(piece, got);
    if (request.size() > kLongestHttpRequest)
      return respond(make_response("431 Request Header Fields Too Large", "the request is too long\n"));
    if (request.find("\n\r\n") == std::string::npos && request.find("\n\n") == std::string::npos) return;
    if (!request.starts_with("GET ") && !request.starts_with("HEAD "))
      return respond(make_response("405 Method Not Allowed", "use GET\n"));
    const std::string_view target = std::string_view(request).substr(request.find(' ') + 1);
    wants_page = target.substr(0, target.find_first_of(" ?\r\n")) == "/metrics";
    if (!wants_page) respond(make_response("404 Not Found", "weir's metrics are at /metrics\n"));
  }

  void respond(Response with) {
    wants_page = false;
    response = std::move(with);
    unsent = *response;
    if (request.starts_with("HEAD ")) unsent = unsent.substr(0, unsent.find("\r\n\r\n") + 4);
    send_some();
  }

  void send_some() {
    const ssize_t sent = send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    if (sent > 0) unsent.remove_prefix(sent);
    done = unsent.empty() || (sent < 0 && errno != EAGAIN);
  }

  UniqueFd socket;
  std::chrono::steady_clock::time_point deadline;
  std::string request;
  bool wants_page = false;
  Response response;
  std::string_view unsent;
  bool done = false;
};

void accept_scrapers(int listener, std::vector<Scraper>& scrapers) {
  // Not so many that they push each other out before any has been heard.
  for (size_t count = 0; count < kMostScrapers / 4; ++count) {
    UniqueFd accepted(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!accepted && errno == EAGAIN) return;
    if (!accepted) throw_errno("cannot accept a scraper");
    if (scrapers.size() == kMostScrapers) scrapers.erase(scrapers.begin());
    scrapers.push_back({std::move(accepted), std::chrono::steady_clock::now() + kLongestScrape});
  }
}

// False once it is told to stop.
bool serve_scrapers(int listener, int stop, const std::function<std::string()>& page,
                    std::vector<Scraper>& scrapers) {
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(scrapers, [&](const Scraper& scraper) { return scraper.done || scraper.deadline <= now; });
  std::vector<pollfd> watched = {{stop, POLLIN, 0}, {listener, POLLIN, 0}};
  for (const Scraper& scraper : scrapers)
    watched.push_back({scraper.socket.get(), static_cast<short>(scraper.response ? POLLOUT : POLLIN), 0});
  poll(watched.data(), watched.size(), scrapers.empty() ? -1 : 1000);
  if (watched[0].revents != 0) return false;

  for (size_t i = 0; i < scrapers.size(); ++i) {
    if (watched[i + 2].revents != 0) scrapers[i].response ? scrapers[i].send_some() : scrapers[i].receive();
  }
  Response fresh;
  for (Scraper& scraper : scrapers) {
    if (!scraper.wants_page) continue;
    if (!fresh) fresh = page_response(page);
    scraper.respond(fresh);
  }
  if (watched[1].revents != 0) accept_scrapers(listener, scrapers);
  return true;
}

}  // namespace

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
  if (!stop_ || !listener_ || setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener_.get(), address, size) != 0 || listen(listener_.get(), 128) != 0 ||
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
  thread_ = std::thread([this, make_page = std::move(page)] {
    std::vector<Scraper> scrapers;
    for (bool serving = true; serving;) {
      try {
        serving = serve_scrapers(listener_.get(), stop_.get(), make_page, scrapers);
      } catch (const std::exception&) {
        // Out of memory or descriptors.
        scrapers.clear();
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
    }
  });
}

}  // namespace weir::monitor
