#include "tests/support/scrape.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "weir/base/error.h"

namespace weir::test {

UniqueFd send_to_loopback(UniqueFd socket, uint16_t port, std::string_view request) {
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const timeval patience{.tv_sec = 30};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw_errno("connect");
  send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  return socket;
}

std::string read_until_closed(const UniqueFd& socket) {
  std::string all;
  char piece[65536];
  for (ssize_t got = 0; (got = recv(socket.get(), piece, sizeof piece, 0)) > 0;) all.append(piece, got);
  return all;
}

double series_value(const std::string& page, const std::string& series) {
  const size_t at = page.find("\n" + series + " ");
  if (at == std::string::npos) throw Error("no series " + series + " in " + page);
  return std::stod(page.substr(at + series.size() + 2, 32));
}

}  // namespace weir::test
