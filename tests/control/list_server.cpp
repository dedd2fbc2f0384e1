#include "tests/control/list_server.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <list>

#include "weir/base/error.h"

namespace weir::test {
namespace {

bool await_socket(const UniqueFd& socket, short events, const std::stop_token& stop) {
  for (pollfd wanted{.fd = socket.get(), .events = events}; !stop.stop_requested();) {
    if (poll(&wanted, 1, 10) == 1) return true;
  }
  return false;
}

}  // namespace

ListServer::ListServer() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  setenv("no_proxy", "127.0.0.1", 1);  // NOLINT(concurrency-mt-unsafe): it comes before any daemon
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const any = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.get(), any, size) != 0 || listen(listener_.get(), 64) != 0 ||
      getsockname(listener_.get(), any, &size) != 0)
    throw_errno("cannot listen on loopback");
  port_ = ntohs(address.sin_port);
  answer("", "404 Not Found");
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::list<std::jthread> clients;
    while (await_socket(listener_, POLLIN, stop)) {
      clients.emplace_back(
          [this, stop,
           client = UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK))] {
            serve(client, stop);
          });
    }
  });
}

void ListServer::serve(const UniqueFd& client, const std::stop_token& stop) {
  std::string request;
  while (!request.ends_with("\r\n\r\n")) {
    char part[1024];
    const ssize_t size = await_socket(client, POLLIN, stop) ? recv(client.get(), part, sizeof part, 0) : 0;
    if (size <= 0) return;
    request.append(part, size);
  }
  Handler handler;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    handler = handler_;
  }
  handler(request, [&](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t size = await_socket(client, POLLOUT, stop)
                               ? send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL)
                               : -1;
      if (size < 0) return false;
      bytes.remove_prefix(size);
    }
    return true;
  });
}

std::string ListServer::url(std::string_view path) const {
  return fmt::format("http://127.0.0.1:{}{}", port_, path);
}

void ListServer::answer_by(Handler handler) {
  const std::lock_guard lock(mutex_);
  handler_ = std::move(handler);
}

std::string ListServer::response(const std::string& body, const std::string& status,
                                 const std::string& headers) {
  return fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

void ListServer::answer(const std::string& body, const std::string& status, const std::string& headers) {
  answer_by([whole = response(body, status, headers)](const std::string& /*request*/, const Send& send) {
    send(whole);
  });
}

std::vector<std::string> ListServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

}  // namespace weir::test
