#include "weir/modules/sflow/sender.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>

namespace weir::sflow {

// weir starts ahead of the network, so there may be no route yet.
bool Sender::connect_socket() {
  const bool ipv6 = collector_.address.ipv6;
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(collector_.port)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = four.sin_port};
  auto* const address = ipv6 ? reinterpret_cast<sockaddr*>(&six) : reinterpret_cast<sockaddr*>(&four);
  socklen_t size = ipv6 ? sizeof six : sizeof four;
  const std::span bytes =
      ipv6 ? std::span(six.sin6_addr.s6_addr, 16) : std::span(reinterpret_cast<uint8_t*>(&four.sin_addr), 4);
  for (size_t at = 0; at < bytes.size(); ++at)
    bytes[at] = static_cast<uint8_t>(collector_.address.value >> 8 * (bytes.size() - 1 - at));

  UniqueFd made(socket(address->sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!made || connect(made.get(), address, size) != 0 || getsockname(made.get(), address, &size) != 0) {
    note_error();
    return false;
  }
  // The samples of several milliseconds leave at once.
  const int room = 4 << 20;
  setsockopt(made.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room);
  Address own{.ipv6 = ipv6};
  for (const uint8_t byte : bytes) own.value = own.value << 8 | byte;
  header_.agent = chosen_agent_.value_or(own);
  socket_ = std::move(made);
  return true;
}

void Sender::note_error() {
  error_ = errno;
  error_ends_ = std::chrono::steady_clock::now() + std::chrono::seconds(15);
}

bool Sender::send_datagram() {
  if (!socket_ && !connect_socket()) return false;
  const Bytes datagram = encode_datagram(header_, samples_);
  // The first failure may be an earlier datagram's, reported by ICMP.
  for (int tries = 0; tries < 2; ++tries) {
    if (send(socket_.get(), datagram.data(), datagram.size(), 0) >= 0) return true;
    note_error();
  }
  // Its address may have gone.
  if (error_ != EAGAIN && error_ != ENOBUFS && error_ != ECONNREFUSED) socket_ = UniqueFd();
  return false;
}

void Sender::flush() {
  if (samples_.empty()) return;
  ++header_.sequence;
  header_.uptime_ms = (std::chrono::steady_clock::now() - started_) / std::chrono::milliseconds(1);
  ++(send_datagram() ? sent_ : failed_);
  samples_.clear();
  header_.samples = 0;
}

}  // namespace weir::sflow
