#include "weir/modules/route/router.h"

#include "weir/packet/ether.h"
#include "weir/packet/unknown_port.h"
#include "weir/pipeline/path_mtu.h"

namespace weir::route {
namespace {

constexpr uint64_t kMacBits = (uint64_t{1} << 48) - 1;

bool is_for_many(const IpAddress& address) {
  const uint32_t first = address.words[0];
  return address.ipv6 ? first >> 24 == 0xff : first >> 28 == 0xe || first == UINT32_MAX;
}

// No router forwards from or to such an address (RFC 1812 5.3.7, RFC 3927 2.7, RFC 4291 2.5).
[[gnu::always_inline]] inline bool stays_on_its_link(const IpAddress& address) {
  const AddressWords& words = address.words;
  if (address.ipv6) {
    return is_for_many(address) || words[0] >> 22 == 0xfe80 >> 6 ||
           ((words[0] | words[1]) == 0 && (words[2] | 0xffff) == 0xffff);
  }
  const uint32_t first = words[0] >> 24;
  return first == 0 || first == 127 || words[0] >> 16 == 0xa9fe || is_for_many(address);
}

// Puts copies in the waiting room.
class ErrandSink final : public CopySink {
 public:
  ErrandSink(WaitingRoom& room, unsigned worker, const Errand* errands)
      : room_(room), worker_(worker), errands_(errands) {}

  void send_copies(const Burst& burst, PacketMask packets, PortIndex /*port*/) noexcept override {
    for (const unsigned i : Bits(packets)) {
      const Errand& errand = errands_[i];
      const size_t skipped = errand.kind == Errand::Kind::OwnPacket ? burst.offsets[i].network : 0;
      if (!burst.is_whole(i) ||
          !room_.put(worker_, errand, {burst.data[i] + skipped, burst.length[i] - skipped}))
        refused |= just_packet(i);
    }
  }

  PacketMask refused = 0;

 private:
  WaitingRoom& room_;
  const unsigned worker_;
  const Errand* const errands_;
};

}  // namespace

void Router::begin(Burst& burst, uint32_t icmp_pps) noexcept {
  burst_ = &burst;
  icmp_pps_ = icmp_pps;
  noted_ = false;
  wrapped_ = rewrapped_ = on_errand_ = 0;
  trial_.reset();
}

void Router::parsed(PacketMask /*packets*/, PacketMask /*malformed*/, const Malformed* /*causes*/) noexcept {
  if (std::exchange(noted_, true)) return;
  for (const KeyWord word : {kWordPorts, kWordSrc0, kWordSrc1, kWordSrc2, kWordSrc3})
    std::memcpy(arrived_[word], burst_->key.word[word], sizeof(KeyColumn));
}

void Router::before_action(PacketMask packets, ActionType::Effect effect, bool /*leaving*/) noexcept {
  if (effect != ActionType::Effect::Wraps && effect != ActionType::Effect::Unwraps) return;
  rewrapped_ |= packets;
  wrapped_ = effect == ActionType::Effect::Wraps ? wrapped_ | packets : wrapped_ & ~packets;
}

void Router::route(PacketMask packets, ActionRun& run) noexcept {
  run_ = &run;
  if (!tables_.known()) [[unlikely]]
    return route_without_tables(packets);
  is_live_ = !run.trial && tables_.waiting_room.is_open();
  const Host& host = tables_.host();
  packets = admit(host, packets);
  PacketMask ipv6 = 0;
  for (const unsigned i : Bits(packets))
    ipv6 |= PacketMask{(burst_->key.word[kWordTag][i] & tag::kIpv6) != 0} << i;
  if (packets != ipv6) route_family<false>(host, packets & ~ipv6);
  if (ipv6 != 0) route_family<true>(host, ipv6);
}

// Returns the IP packets that were sent to this host as their router, and sets their in_links_.
PacketMask Router::admit(const Host& host, PacketMask packets) noexcept {
  const Burst& burst = *burst_;
  const std::vector<Entrance>& entrances = host.entrances[burst.in_port];
  const Entrance usual = entrances.empty() ? Entrance() : entrances.front();
  const uint64_t compared = entrances.empty() ? 1 : kMacBits;  // without an address, only the group bit
  std::fill_n(in_links_, kMaxBurst, usual.link);
  PacketMask unusual = usual.in_vrf ? packets : rewrapped_;
  for (const unsigned i : Bits(packets)) {
    const uint8_t* const frame = burst.data[i];
    const uint32_t type = load_be16(frame + 12);
    const bool is_usual = (load_unaligned<uint64_t>(frame) & compared) == usual.mac &&
                          (type == ether::kIpv4 || type == ether::kIpv6);
    unusual |= PacketMask{!is_usual} << i;
  }
  for (const unsigned i : Bits(packets & unusual)) packets &= ~(PacketMask{!admit_unusual(host, i)} << i);
  return packets;
}

// ARP, broadcasts and the like are this host's business.
bool Router::is_routable_frame(unsigned i) noexcept {
  const uint8_t* const frame = burst_->data[i];
  const unsigned network = burst_->offsets[i].network;
  unsigned type_at = 12;
  while (type_at + 2 < network && ether::is_vlan(load_be16(frame + type_at))) type_at += 4;
  const uint32_t type = load_be16(frame + type_at);
  const bool is_ip = (type == ether::kIpv4 || type == ether::kIpv6) && type_at + 2 == network;
  if ((wrapped_ & just_packet(i)) != 0) {
    if (!is_ip) run_->drops.add(i, DropCause::NotIp);
    return is_ip;
  }
  if (is_ip && (frame[0] & 1) == 0) return true;
  pass(i, Way::Host);
  return false;
}

// A capture or a described packet seldom has this host's MAC address, so only live ones are held to it.
bool Router::admit_unusual(const Host& host, unsigned i) noexcept {
  if (!is_routable_frame(i)) return false;
  if ((wrapped_ & just_packet(i)) != 0) in_links_[i] = kLoopback;
  if ((rewrapped_ & just_packet(i)) != 0 || host.entrances[burst_->in_port].empty()) return true;
  const Entrance* const entrance = Tables::find_entrance(host, burst_->in_port, burst_->data[i], !is_live_);
  if (entrance == nullptr) {
    run_->drops.add(i, DropCause::OtherHost);
    return false;
  }
  in_links_[i] = entrance->link;
  if (entrance->in_vrf) pass(i, Way::Kernel);
  return !entrance->in_vrf;
}

template <bool Ipv6>
void Router::route_family(const Host& host, PacketMask packets) noexcept {
  const Query query{burst_->key.word, arrived_, rewrapped_, in_links_};
  const NextHop* hops[kMaxBurst];
  tables_.find_hops(host, query, packets, Ipv6, hops);
  Leaf sources[kMaxBurst];
  host.local[Ipv6]->find_all(arrived_ + kWordSrc0, packets, sources);
  for (const unsigned i : Bits(packets)) {
    const IpAddress destination{Ipv6, query.destination(i, Ipv6)};
    const bool is_martian = stays_on_its_link(destination) ||
                            stays_on_its_link({Ipv6, query.source(i, Ipv6)}) ||
                            (tables_.is_host(sources[i]) && (rewrapped_ & just_packet(i)) == 0);
    if (hops[i]->way != Way::Forward || is_martian) [[unlikely]] {
      divert(host, i, *hops[i], destination, is_martian);
    } else if (may_go_on<Ipv6>(i)) [[likely]] {
      forward<Ipv6>(i, *hops[i], destination);
    }
  }
}

// RFC 1812 5.2.2 and 5.3.1, and RFC 7126 4.3.
template <bool Ipv6>
[[gnu::always_inline]] inline bool Router::may_go_on(unsigned i) noexcept {
  const uint8_t* const ip = burst_->data[i] + burst_->offsets[i].network;
  DropCause cause = DropCause::None;
  if (!Ipv6 && (ip[0] != 0x45 || !Checksum().add(ip, 20).is_valid())) [[unlikely]] {
    const uint32_t size = (ip[0] & 0xfU) * 4;
    if (is_source_routed(ip, size)) cause = DropCause::Martian;
    if (!Checksum().add(ip, size).is_valid()) cause = DropCause::BadChecksum;
  }
  if (ip[Ipv6 ? 7 : 8] <= 1 && cause == DropCause::None && (wrapped_ & just_packet(i)) == 0) [[unlikely]] {
    run_->answers->send(i, Complaint::TimeExceeded);
    cause = DropCause::TtlExpired;
  }
  if (cause == DropCause::None) [[likely]]
    return true;
  run_->drops.add(i, cause);
  return false;
}

template <bool Ipv6>
[[gnu::always_inline]] inline void Router::forward(unsigned i, const NextHop& hop,
                                                   const IpAddress& destination) noexcept {
  Burst& burst = *burst_;
  const Neighbour* const neighbour = tables_.neighbour_for(hop, destination);
  const uint64_t mac = neighbour != nullptr ? neighbour->use() : 0;
  if (mac == 0 || run_->trial) [[unlikely]] {
    const OnLink place = neighbour != nullptr ? neighbour->place : OnLink{hop.link, destination};
    if (run_->trial) trial_ = {.way = Way::Forward, .neighbour = place, .mac = mac};
    if (is_live_) prepare_to_wait(i, hop, place);
  }
  if (burst.offsets[i].network + hop.tags_size != ether::kHeaderSize && !retag(i, hop)) return;

  uint8_t* const frame = burst.data[i];
  if ((wrapped_ & just_packet(i)) == 0) [[likely]] {
    uint8_t* const ip = frame + burst.offsets[i].network;
    --ip[Ipv6 ? 7 : 8];
    if (!Ipv6) Checksum().change(0x100, 0).update(ip + 10);
  }
  const uint64_t first_eight = mac | hop.source_mac << 48;
  const auto last_four = static_cast<uint32_t>(hop.source_mac >> 16);
  std::memcpy(frame, &first_eight, sizeof first_eight);
  std::memcpy(frame + sizeof first_eight, &last_four, sizeof last_four);
  burst.settle(i, Verdict::Forward, hop.port);
  if (hop.mtu != 0) run_->path_mtu->limit(i, hop.mtu);
}

// The EtherType stays where it is, before the IP header.
bool Router::retag(unsigned i, const NextHop& hop) noexcept {
  const int growth = static_cast<int>(ether::kHeaderSize + hop.tags_size) - burst_->offsets[i].network;
  if (growth > 0 && burst_->headroom(i) < static_cast<size_t>(growth)) {
    run_->drops.add(i, DropCause::NoHeadroom);
    return false;
  }
  burst_->grow_front(i, growth);
  burst_->offsets[i].shift(growth);
  std::memcpy(burst_->data[i] + 12, &hop.tags, hop.tags_size);
  return true;
}

// The error must be made now, while the packet as it arrived is known.
void Router::prepare_to_wait(unsigned i, const NextHop& hop, const OnLink& neighbour) noexcept {
  const Host& host = tables_.host();
  errands_[i] = {Errand::Kind::Packet, host.port_links[hop.port], neighbour};
  on_errand_ |= just_packet(i);
  if (icmp_pps_ == 0 || (wrapped_ & just_packet(i)) != 0) return;
  const Ticks now =
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - made_).count() * kTicksPerNanosecond;
  const Ticks cost = kTicksPerSecond / icmp_pps_;
  if (!TokenBucket::pay(answers_full_at_, now, cost, kMaxBurst * cost)) return;
  if (const Burst* const answer = run_->answers->make(i, Complaint::HostUnreachable)) {
    tables_.waiting_room.put(run_->worker,
                             {Errand::Kind::Answer, host.port_links[burst_->in_port], neighbour},
                             {answer->data[i], answer->length[i]});
  }
}

void Router::divert(const Host& host, unsigned i, const NextHop& hop, const IpAddress& destination,
                    bool is_martian) noexcept {
  const Way way = is_for_many(destination) ? Way::Host : hop.way;
  if (is_martian && way != Way::Host) return run_->drops.add(i, DropCause::Martian);
  if (way == Way::Blackhole) return run_->drops.add(i, DropCause::Blackhole);
  const bool is_wrapped = (wrapped_ & just_packet(i)) != 0;
  if (way != Way::Host && way != Way::Kernel) {
    run_->answers->send(i, way == Way::NoRoute       ? Complaint::NoRoute
                           : way == Way::Unreachable ? Complaint::HostUnreachable
                                                     : Complaint::Prohibited);
    return run_->drops.add(i, DropCause::NoRoute);
  }
  pass(i, way);
  if (is_wrapped) {
    // The kernel would not take a packet from one of its own addresses off the wire.
    errands_[i] = {Errand::Kind::OwnPacket, 0, {0, destination}};
    on_errand_ |= PacketMask{is_live_} << i;
    if (hop.mtu != 0) run_->path_mtu->limit(i, hop.mtu);
  } else if ((rewrapped_ & just_packet(i)) != 0 && !host.entrances[burst_->in_port].empty()) {
    std::memcpy(burst_->data[i], &host.entrances[burst_->in_port].front().mac, ether::kMacSize);
  }
}

void Router::pass(unsigned i, Way way) noexcept {
  burst_->settle(i, Verdict::Pass);
  (way == Way::Host ? counts_.to_host : counts_.to_kernel).add(1);
  if (run_->trial) trial_ = {.way = way};
}

// What the packet alone tells still holds. The rest is taken to be for other hosts, by a port unknown.
void Router::route_without_tables(PacketMask packets) noexcept {
  const Query query{burst_->key.word, arrived_, rewrapped_, in_links_};
  for (const unsigned i : Bits(packets)) {
    if (!is_routable_frame(i)) continue;
    HeaderEditor packet(*burst_, i);
    const bool ipv6 = packet.is_ipv6();
    const IpAddress destination{ipv6, query.destination(i, ipv6)};
    if (stays_on_its_link(destination)) {
      pass(i, Way::Host);
      continue;
    }
    if (run_->trial) trial_ = {.way = Way::Forward, .known = false};
    if (stays_on_its_link({ipv6, query.source(i, ipv6)})) {
      run_->drops.add(i, DropCause::Martian);
    } else if (ipv6 ? may_go_on<true>(i) : may_go_on<false>(i)) {
      if ((wrapped_ & just_packet(i)) == 0) packet.set_ttl(packet.ttl() - 1);
      burst_->settle(i, Verdict::Forward, kUnknownPort);
    }
  }
}

void Router::before_leaving(Drops& drops) noexcept {
  if (on_errand_ == 0) [[likely]]
    return;
  ErrandSink sink(tables_.waiting_room, run_->worker, errands_);
  const PacketMask kept = on_errand_ & ~burst_->with_verdict(Verdict::Drop);
  for (const unsigned i : Bits(kept)) {
    const bool has_port = errands_[i].kind == Errand::Kind::Packet;
    run_->path_mtu->send_copies(just_packet(i), has_port ? burst_->out_port[i] : kUnknownPort, sink);
  }
  for (const unsigned i : Bits(sink.refused)) drops.add(i, DropCause::NoNeighbour);
  run_->taken |= kept & ~sink.refused;
}

}  // namespace weir::route
