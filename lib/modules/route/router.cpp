#include "weir/modules/route/router.h"

#include "weir/base/prefetch.h"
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
bool stays_on_its_link(const IpAddress& address) {
  const AddressWords& words = address.words;
  if (address.ipv6) {
    return is_for_many(address) || words[0] >> 22 == 0xfe80 >> 6 ||
           ((words[0] | words[1]) == 0 && (words[2] | 0xffff) == 0xffff);
  }
  const uint32_t first = words[0] >> 24;
  return first == 0 || first == 127 || words[0] >> 16 == 0xa9fe || is_for_many(address);
}

// All those, and a few more.
template <bool Ipv6>
PacketMask may_stay_on_their_link(const KeyColumn& first_words) {
  return packets_by_sign([&](unsigned at) {
    const __m128i words = _mm_loadu_si128(reinterpret_cast<const __m128i*>(first_words + at));
    const auto starts_with = [&](uint32_t bits, int length) {
      return _mm_cmpeq_epi32(_mm_srli_epi32(words, 32 - length), _mm_set1_epi32(static_cast<int>(bits)));
    };
    if (Ipv6) return starts_with(0, 8) | starts_with(0x7f, 7);
    return starts_with(0, 8) | starts_with(127, 8) | starts_with(0xa9fe, 16) | starts_with(7, 3);
  });
}

// Whether an IPv4 header has the right checksum, and no options.
[[gnu::always_inline]] inline bool is_sound_and_bare(const uint8_t* ip) {
  const auto word = [&](size_t at) { return uint64_t{load_unaligned<uint32_t>(ip + at)}; };
  return ip[0] == 0x45 && (word(0) + word(4) + word(8) + word(12) + word(16)) % 0xffff == 0;
}

[[gnu::always_inline]] inline void count_ttl_down(uint8_t* ip, bool ipv6) {
  --ip[ipv6 ? 7 : 8];
  if (ipv6) return;
  const uint32_t sum = load_unaligned<uint16_t>(ip + 10) + 1U;  // RFC 1624, with the bytes as they lie
  const auto folded = static_cast<uint16_t>(sum + (sum >= 0xffff ? 1 : 0));
  std::memcpy(ip + 10, &folded, sizeof folded);
}

[[gnu::always_inline]] inline void address_frame(uint8_t* frame, uint64_t destination, uint64_t source) {
  const uint64_t first_eight = destination | source << 48;
  const auto last_four = static_cast<uint32_t>(source >> 16);
  std::memcpy(frame, &first_eight, sizeof first_eight);
  std::memcpy(frame + sizeof first_eight, &last_four, sizeof last_four);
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
  const PacketMask ipv6 = packets & packets_having<tag::kIpv6>(burst_->key.word[kWordTag]);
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
  PacketMask unusual =
      usual.in_vrf ? packets : rewrapped_ | ~packets_having<tag::kIp>(burst.key.word[kWordTag]);
  const PrefixTrie& main = *host.main_ipv4;
  for (const unsigned i : Bits(packets)) {
    prefetch(main.first_slot(burst.key.word[kWordDst0][i]));
    if ((load_unaligned<uint64_t>(burst.data[i]) & compared) != usual.mac ||
        burst.offsets[i].network != ether::kHeaderSize) [[unlikely]]
      unusual |= just_packet(i);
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
  KeyColumn sources;
  const PacketMask local = host.local[Ipv6]->find_all(arrived_ + kWordSrc0, packets & ~rewrapped_, sources);
  const PacketMask doubtful = local | rewrapped_ | may_stay_on_their_link<Ipv6>(arrived_[kWordSrc0]) |
                              may_stay_on_their_link<Ipv6>(burst_->key.word[kWordDst0]);
  const NextHop* hops[kMaxBurst];
  tables_.find_hops(host, query, packets, Ipv6, hops);
  if (!run_->trial) packets &= ~forward_usual<Ipv6>(packets & ~doubtful, hops);
  const auto is_from_this_host = [&](unsigned i) {
    return (wrapped_ & just_packet(i)) == 0 && tables_.is_host(host.local[Ipv6]->find(query.source(i, Ipv6)));
  };
  for (const unsigned i : Bits(packets)) {
    const IpAddress destination{Ipv6, query.destination(i, Ipv6)};
    const bool is_martian = stays_on_its_link(destination) ||
                            stays_on_its_link({Ipv6, query.source(i, Ipv6)}) || is_from_this_host(i);
    if (hops[i]->way != Way::Forward || is_martian) {
      divert(host, i, *hops[i], destination, is_martian);
    } else if (may_go_on(i, Ipv6)) {
      forward(i, *hops[i], destination);
    }
  }
}

// The same as may_go_on and forward, for packets that need nothing more than new addresses and a lower TTL.
// Returns those, and leaves the others untouched.
template <bool Ipv6>
PacketMask Router::forward_usual(PacketMask packets, const NextHop* const* hops) noexcept {
  Burst& burst = *burst_;
  const Tables& tables = tables_;
  for (const unsigned i : Bits(packets)) {
    const NextHop& hop = *hops[i];
    uint8_t* const frame = burst.data[i];
    uint8_t* const ip = frame + ether::kHeaderSize;
    if (hop.way == Way::Forward && (hop.tags_size | hop.mtu) == 0 &&
        burst.offsets[i].network == ether::kHeaderSize && ip[Ipv6 ? 7 : 8] > 1 &&
        (Ipv6 || is_sound_and_bare(ip))) [[likely]] {
      const Neighbour* neighbour = hop.gateway;
      if (neighbour == nullptr)
        neighbour = tables.neighbour_for(hop, {Ipv6, Query::words_at(burst.key.word + kWordDst0, i, Ipv6)});
      if (const uint64_t mac = neighbour != nullptr ? neighbour->use() : 0) [[likely]] {
        burst.out_port[i] = hop.port;
        address_frame(frame, mac, hop.source_mac);
        count_ttl_down(ip, Ipv6);
        continue;
      }
    }
    packets &= ~just_packet(i);
  }
  fill_entries(burst.verdict, packets, Verdict::Forward);
  return packets;
}

// RFC 1812 5.2.2 and 5.3.1, and RFC 7126 4.3.
bool Router::may_go_on(unsigned i, bool ipv6) noexcept {
  const uint8_t* const ip = burst_->data[i] + burst_->offsets[i].network;
  const uint32_t ipv4_size = (ip[0] & 0xfU) * 4;
  if (!ipv6 && !Checksum().add(ip, ipv4_size).is_valid()) {
    run_->drops.add(i, DropCause::BadChecksum);
  } else if (!ipv6 && ipv4_size > 20 && is_source_routed(ip, ipv4_size)) {
    run_->drops.add(i, DropCause::Martian);
  } else if (ip[ipv6 ? 7 : 8] <= 1 && (wrapped_ & just_packet(i)) == 0) {
    run_->answers->send(i, Complaint::TimeExceeded);
    run_->drops.add(i, DropCause::TtlExpired);
  } else {
    return true;
  }
  return false;
}

void Router::forward(unsigned i, const NextHop& hop, const IpAddress& destination) noexcept {
  Burst& burst = *burst_;
  const Neighbour* const neighbour = tables_.neighbour_for(hop, destination);
  const uint64_t mac = neighbour == nullptr ? 0 : run_->trial ? neighbour->mac.load() : neighbour->use();
  if (mac == 0 || run_->trial) {
    const OnLink place = neighbour != nullptr ? neighbour->place : OnLink{hop.link, destination};
    if (run_->trial) trial_ = {.way = Way::Forward, .neighbour = place, .mac = mac};
    if (is_live_) prepare_to_wait(i, hop, place);
  }
  if (burst.offsets[i].network + hop.tags_size != ether::kHeaderSize && !retag(i, hop)) return;
  if ((wrapped_ & just_packet(i)) == 0)
    count_ttl_down(burst.data[i] + burst.offsets[i].network, destination.ipv6);
  address_frame(burst.data[i], mac, hop.source_mac);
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
    } else if (may_go_on(i, ipv6)) {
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
