#include "weir/modules/flowspec/receiver/listener.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/modules/flowspec/receiver/bgp.h"
#include "weir/netdev/netlink.h"
#include "weir/packet/address_text.h"

namespace weir::flowspec {
namespace {

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

void store_address(void* to, const Endpoint& endpoint) {
  const Bytes bytes = encode_number(endpoint.address, endpoint.ipv6 ? 16 : 4);
  std::memcpy(to, bytes.data(), bytes.size());
}

// An IPv4 address that an IPv6 socket shows as mapped is IPv4 again.
Endpoint endpoint_of(const SocketAddress& address) {
  if (address.any.sa_family == AF_INET)
    return {false, ntohl(address.v4.sin_addr.s_addr), ntohs(address.v4.sin_port)};
  FieldValue value = 0;
  for (const uint8_t byte : address.v6.sin6_addr.s6_addr) value = value << 8 | byte;
  const bool mapped = value >> 32 == 0xffff;
  return {!mapped, mapped ? value & UINT32_MAX : value, ntohs(address.v6.sin6_port)};
}

Endpoint local_end_of(int socket) {
  SocketAddress address{};
  socklen_t size = sizeof address;
  if (getsockname(socket, &address.any, &size) != 0) throw_errno("cannot read a socket's address");
  return endpoint_of(address);
}

// The owner of the socket at `from`. One that has been closed has none, though the kernel then says root.
std::optional<uid_t> find_owner(const Endpoint& from, const Endpoint& to) {
  NetlinkRequest request(SOCK_DIAG_BY_FAMILY, 0, NETLINK_SOCK_DIAG);
  auto& wanted = request.put_header<inet_diag_req_v2>();
  wanted.sdiag_family = from.ipv6 ? AF_INET6 : AF_INET;
  wanted.sdiag_protocol = IPPROTO_TCP;
  wanted.idiag_states = UINT32_MAX;
  wanted.id.idiag_sport = htons(from.port);
  wanted.id.idiag_dport = htons(to.port);
  store_address(wanted.id.idiag_src, from);
  store_address(wanted.id.idiag_dst, to);
  wanted.id.idiag_cookie[0] = wanted.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  std::optional<uid_t> owner;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    const auto& found = *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(&reply));
    if (found.idiag_state == TCP_ESTABLISHED && found.idiag_inode != 0) owner = found.idiag_uid;
  });
  return answered ? owner : std::nullopt;
}

}  // namespace

Endpoint Endpoint::parse_address(std::string_view text) {
  if (const auto found = parse_ipv4(text)) return {false, *found};
  if (const auto found = parse_ipv6(text)) return {true, *found};
  throw InputError(quote_for_message(text) + " is not an IP address");
}

Endpoint Endpoint::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const auto number = colon != std::string_view::npos ? parse_number(text.substr(colon + 1)) : std::nullopt;
  if (!number || *number > UINT16_MAX || bracketed != (host.find(':') != std::string_view::npos))
    throw InputError(
        fmt::format("found {}; expected such as 127.0.0.1:1179 or [::1]:1179", quote_for_message(text)));
  Endpoint endpoint = parse_address(bracketed ? host.substr(1, host.size() - 2) : host);
  endpoint.port = *number;
  return endpoint;
}

std::string Endpoint::address_text() const {
  return ipv6 ? print_ipv6(address) : print_ipv4(static_cast<uint32_t>(address));
}

std::string Endpoint::text() const {
  return (ipv6 ? '[' + address_text() + ']' : address_text()) + ':' + std::to_string(port);
}

Listener::Listener(Settings settings) : settings_(std::move(settings)) {
  constexpr int kBacklog = 16;
  const Endpoint& wanted = settings_.local;
  SocketAddress address{};
  if (wanted.ipv6) {
    address.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(wanted.port)};
    store_address(&address.v6.sin6_addr, wanted);
  } else {
    address.v4 = {.sin_family = AF_INET, .sin_port = htons(wanted.port)};
    store_address(&address.v4.sin_addr, wanted);
  }
  socket_ = UniqueFd(socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!socket_ || setsockopt(fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(fd(), &address.any, wanted.ipv6 ? sizeof address.v6 : sizeof address.v4) != 0 ||
      listen(fd(), kBacklog) != 0) {
    throw_errno("cannot listen on " + wanted.text());
  }
}

Endpoint Listener::local() const { return local_end_of(fd()); }

std::optional<Listener::Caller> Listener::accept() {
  SocketAddress address{};
  socklen_t size = sizeof address;
  UniqueFd accepted(accept4(fd(), &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!accepted) return std::nullopt;
  const Endpoint remote = endpoint_of(address);
  std::string refusal = refusal_of(accepted.get(), remote);
  return Caller{std::move(accepted), remote.address_text(), std::move(refusal)};
}

std::string Listener::refusal_of(int socket, const Endpoint& remote) const {
  if (settings_.peer ? !settings_.peer->has_address_of(remote) : !remote.is_loopback())
    return "--peer does not name it";
  if (!remote.is_loopback() || settings_.users.empty()) return {};
  const std::optional<uid_t> owner = find_owner(remote, local_end_of(socket));
  if (!owner) return "the kernel does not tell its user; see --peer-user";
  if (std::ranges::count(settings_.users, *owner) != 0) return {};
  return fmt::format("it belongs to the user {}; see --peer-user", *owner);
}

}  // namespace weir::flowspec
