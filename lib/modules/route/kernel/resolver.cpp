#include "weir/modules/route/kernel/resolver.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/if_packet.h>
#include <linux/neighbour.h>

#include "weir/packet/ether.h"

namespace weir::route {

using namespace std::chrono_literals;

// Without CAP_NET_RAW, which AF_XDP needs too, the sockets fail, and what they would have sent is counted.
Resolver::Resolver(Tables& tables, Neighbours& neighbours)
    : tables_(tables), neighbours_(neighbours), frame_socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)) {
  const int on = 1;
  const int room = kMostBytes;
  setsockopt(frame_socket_.get(), SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof on);
  setsockopt(frame_socket_.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room);
  tables_.waiting_room.open();
  take_news();
}

void Resolver::take_news() {
  const RoutingNews news = events_.take();
  in_step_ = in_step_ && !news.overrun;
  if (!in_step_) {
    events_.discard();
    neighbours_.replace_all(read_neighbours());
    in_step_ = true;
    return;
  }
  for (const KernelNeighbour& neighbour : news.neighbours) {
    // What has waited goes first, so that the workers' next packets do not overtake it.
    const auto queue = queues_.find({neighbour.link, neighbour.address});
    if (queue != queues_.end() && (neighbour.mac || neighbour.state == NUD_FAILED))
      finish(queue, neighbour.mac ? mac_word(*neighbour.mac) : 0);
    neighbours_.apply(neighbour);
  }
}

void Resolver::serve() {
  take_news();
  const Clock::time_point now = Clock::now();
  if (now >= rest_until_) {
    const unsigned taken =
        tables_.waiting_room.take_all([this](const Errand& errand, auto bytes) { take(errand, bytes); });
    rest_until_ = now + taken * 8us;  // a flood must not take this thread's whole processor
  }
  if (now < next_round_) return;
  next_round_ = now + 250ms;
  for (const OnLink& place : neighbours_.take_due(now)) solicit_neighbour(place.link, place.address);
  for (auto queue = queues_.begin(); queue != queues_.end();) {
    const Neighbour* const known = tables_.neighbours.find(queue->first);
    const uint64_t mac = known != nullptr ? known->mac.load() : 0;
    queue = mac != 0 || now >= queue->second.deadline ? finish(queue, mac) : std::next(queue);
  }
}

Resolver::Wait Resolver::prepare_to_wait() {
  if (Clock::now() < rest_until_) return {events_.fd(), -1, std::min(rest_until_, next_round_)};
  return {events_.fd(), tables_.waiting_room.arm_bell(), next_round_};
}

void Resolver::take(const Errand& errand, std::span<const uint8_t> bytes) {
  if (errand.kind == Errand::Kind::OwnPacket) {
    if (!send_own_packet(errand.neighbour.address, bytes)) tables_.figures.given_up.add(1);
    return;
  }
  Frame frame{errand, {bytes.begin(), bytes.end()}};
  const Neighbour* const known = tables_.neighbours.find(errand.neighbour);
  if (known != nullptr && known->mac != 0) return send(frame, known->mac);
  if (!keep(frame, known == nullptr) && errand.kind == Errand::Kind::Packet) tables_.figures.given_up.add(1);
}

bool Resolver::keep(Frame& frame, bool is_stranger) {
  const OnLink place = frame.errand.neighbour;
  if (bytes_ >= (is_stranger ? kMostBytes / 2 : kMostBytes)) return false;
  auto queue = queues_.find(place);
  if (queue == queues_.end()) {
    if ((is_stranger && !admits_stranger(frame.errand)) || !solicit_neighbour(place.link, place.address))
      return false;
    // The kernel gives up after three seconds by default, and says so.
    queue = queues_.emplace(place, Queue{.deadline = Clock::now() + 4s}).first;
  }
  if (queue->second.frames.size() >= kMostFramesEach) return false;
  bytes_ += queue->second.frames.emplace_back(std::move(frame)).bytes.size();
  return true;
}

bool Resolver::admits_stranger(const Errand& errand) {
  if (queues_.size() < kMostStrangers) return true;
  if (errand.kind != Errand::Kind::Packet) return false;
  const uint64_t hash = mix_address(errand.neighbour.address.words, errand.neighbour.link);
  const auto mark = static_cast<uint32_t>(hash >> 16);
  return std::exchange(refused_[hash >> 48], mark) == mark &&
         queues_.size() < kMostStrangers + kSecondChances;
}

Resolver::Queues::iterator Resolver::finish(Queues::iterator queue, uint64_t mac) {
  for (Frame& frame : queue->second.frames) {
    bytes_ -= frame.bytes.size();
    send(frame, mac);
  }
  return queues_.erase(queue);
}

void Resolver::send(Frame& frame, uint64_t mac) {
  const auto transmit = [&] {
    const sockaddr_ll to{.sll_family = AF_PACKET, .sll_ifindex = static_cast<int>(frame.errand.link)};
    return sendto(frame_socket_.get(), frame.bytes.data(), frame.bytes.size(), MSG_DONTWAIT,
                  reinterpret_cast<const sockaddr*>(&to), sizeof to) >= 0;
  };
  if (frame.errand.kind == Errand::Kind::Answer) {
    if (mac == 0) transmit();
    return;
  }
  std::memcpy(frame.bytes.data(), &mac, ether::kMacSize);
  (mac != 0 && transmit() ? tables_.figures.sent_late : tables_.figures.given_up).add(1);
}

bool Resolver::send_own_packet(const IpAddress& to, std::span<const uint8_t> bytes) {
  UniqueFd& raw = raw_sockets_[to.ipv6];
  if (!raw) raw = UniqueFd(socket(to.ipv6 ? AF_INET6 : AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW));
  const sockaddr_in ipv4{.sin_family = AF_INET, .sin_addr = {htonl(to.words[0])}};
  sockaddr_in6 ipv6{.sin6_family = AF_INET6};
  for (size_t part = 0; part < 4; ++part) ipv6.sin6_addr.s6_addr32[part] = htonl(to.words[part]);
  const auto* const address =
      to.ipv6 ? reinterpret_cast<const sockaddr*>(&ipv6) : reinterpret_cast<const sockaddr*>(&ipv4);
  return sendto(raw.get(), bytes.data(), bytes.size(), MSG_DONTWAIT, address,
                to.ipv6 ? sizeof ipv6 : sizeof ipv4) >= 0;
}

}  // namespace weir::route
