#include "weir/pipeline/answers.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "weir/packet/fragmenter.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"

namespace weir {
namespace {

// By Complaint.
constexpr struct {
  IcmpError ipv4;
  IcmpError ipv6;
  HopEvent event;
} kComplaints[] = {{{ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED}, {ICMP6_PACKET_TOO_BIG, 0}, HopEvent::TooBig},
                   {{ICMP_TIME_EXCEEDED, ICMP_EXC_TTL}, {ICMP6_TIME_EXCEEDED, 0}, HopEvent::TimeExceeded},
                   {{ICMP_DEST_UNREACH, ICMP_NET_UNREACH},
                    {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOROUTE},
                    HopEvent::Unreachable},
                   {{ICMP_DEST_UNREACH, ICMP_HOST_UNREACH},
                    {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADDR},
                    HopEvent::Unreachable},
                   {{ICMP_DEST_UNREACH, ICMP_PKT_FILTERED},
                    {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADMIN},
                    HopEvent::Unreachable}};

// Most frames here are short, and a call to memcpy would cost more than the copy.
template <uint32_t Part>
bool copy_both_ends(uint8_t* to, const uint8_t* from, uint32_t size) {
  if (size < Part || size > 2 * Part) return false;
  std::memcpy(to, from, Part);
  std::memcpy(to + size - Part, from + size - Part, Part);
  return true;
}

}  // namespace

void Answers::keep_heads(PacketMask packets) noexcept {
  constexpr uint32_t kUsuallyKept = 128;
  constexpr uint32_t kLongestTransportHeader = 60;
  const Burst& burst = *burst_;
  kept_ |= packets;
  for (const unsigned i : Bits(packets)) {
    Head& head = heads_[i];
    uint8_t* const frame = burst.data[i];
    const uint32_t length = burst.length[i];
    const HeaderOffsets offsets = burst.offsets[i];
    head.frame = frame;
    head.length = length;
    head.wire_length = burst.wire_length(i);
    head.size = length;
    head.network = offsets.network;
    if (copy_both_ends<32>(head.bytes, frame, length) || copy_both_ends<64>(head.bytes, frame, length))
      continue;
    const uint32_t headers =
        offsets.transport != HeaderOffsets::kAbsent ? offsets.transport + kLongestTransportHeader : 0;
    head.size = std::min(length, std::clamp(headers, kUsuallyKept, kMostKept));
    if (headers > kMostKept) head.length = head.size;
    std::memcpy(head.bytes, frame, head.size);
  }
}

void Answers::left_tunnels(PacketMask packets, PacketMask bridged, const uint8_t* const* starts) noexcept {
  // One that weir has wrapped itself is still the packet that arrived.
  packets &= ~rewrapped_ | tunnelled_;
  PacketMask answerable = 0;
  for (const unsigned i : Bits(packets & kept_ & ~tunnelled_)) {
    const Head& head = heads_[i];
    const auto size = static_cast<size_t>(starts[i] - head.frame);
    if (size > kLongestTunnel) continue;
    Tunnel& tunnel = tunnels_[i];
    tunnel.size = size;
    tunnel.network = head.network;
    tunnel.bridged = (bridged & just_packet(i)) != 0;
    std::memcpy(tunnel.headers, head.bytes, kLongestTunnel);
    answerable |= just_packet(i);
  }
  // From now on, what has come out counts as the packet that arrived.
  kept_ &= ~packets;
  changed_ &= ~answerable;
  changing_ &= ~answerable;
  rewrapped_ |= answerable;
  tunnelled_ |= answerable;
}

void Answers::put_back(unsigned i) noexcept {
  if ((kept_ & just_packet(i)) == 0) return;
  const Head& head = heads_[i];
  std::memcpy(head.frame, head.bytes, head.size);
  burst_->set_frame(i, head.frame, head.length, head.wire_length);
  Malformed causes[kMaxBurst];
  parse_burst(*burst_, just_packet(i), 0, causes);
}

Burst* Answers::restore(unsigned i) noexcept {
  const Burst& burst = *burst_;
  uint8_t* const frame = frame_ + sizeof frame_ - kLongestCopy;
  if ((kept_ & just_packet(i)) != 0) {
    const Head& head = heads_[i];
    restored_.set_frame(i, frame, std::min(head.length, kLongestCopy), head.wire_length);
    std::memcpy(frame, head.frame, restored_.length[i]);
    std::memcpy(frame, head.bytes, head.size);
  } else if ((changed_ & just_packet(i)) == 0) {
    restored_.set_frame(i, frame, std::min(burst.length[i], kLongestCopy), burst.wire_length(i));
    std::memcpy(frame, burst.data[i], restored_.length[i]);
  } else {
    return nullptr;
  }
  restored_.size = i + 1;
  restored_.in_port = burst.in_port;
  Malformed causes[kMaxBurst];
  return parse_burst(restored_, just_packet(i), 0, causes) == 0 ? &restored_ : nullptr;
}

const Burst* Answers::make(unsigned i, Complaint complaint, uint32_t mtu, bool from_destination) noexcept {
  if (restore(i) == nullptr || !may_answer(restored_, i, true)) return nullptr;
  const HeaderEditor packet(restored_, i);
  const uint8_t* const ip = packet.network();
  if (!packet.is_ipv6() && !Checksum().add(ip, size_t{ip[0] & 0xfU} * 4).is_valid()) return nullptr;

  const auto& known = kComplaints[static_cast<unsigned>(complaint)];
  IcmpError error = packet.is_ipv6() ? known.ipv6 : known.ipv4;
  if (complaint == Complaint::TooBig) error.rest = packet.is_ipv6() ? std::max(mtu, kLeastIpv6Mtu) : mtu;
  const bool tunnelled = (tunnelled_ & just_packet(i)) != 0;
  // An address outside the tunnel may mean nothing inside it.
  from_destination = from_destination || (tunnelled && complaint == Complaint::TooBig);
  const AnswerSources* const sources = from_destination ? nullptr : snapshot_->answer_sources.get();
  std::optional<AddressWords> source;
  if (sources != nullptr) {
    // It is the outer frame that was sent to this host.
    const auto swap_destinations = [&] {
      if (tunnelled)
        std::swap_ranges(restored_.data[i], restored_.data[i] + ether::kMacSize, tunnels_[i].headers);
    };
    swap_destinations();
    source = sources->source_for(restored_, i);
    swap_destinations();
  }
  answer_with_icmp(restored_, i, error, source);
  return !tunnelled || wrap_for_return(i) ? &restored_ : nullptr;
}

// Puts the headers that the packet came in before its answer, with their addresses the other way round.
bool Answers::wrap_for_return(unsigned i) noexcept {
  const Tunnel& tunnel = tunnels_[i];
  const uint8_t* const asked = tunnel.headers + tunnel.network;
  const bool ipv6 = asked[0] >> 4 == 6;
  const bool is_unicast = (tunnel.headers[0] & 1) == 0 && (ipv6 ? asked[24] != 0xff : asked[16] < 224);
  const auto encapsulation =
      static_cast<uint16_t>(tunnel.network - size_with_tags(tunnel.headers, tunnel.size));
  const HeaderOffsets outer{tunnel.network, HeaderOffsets::kAbsent, HeaderOffsets::kAbsent, encapsulation};
  if (!is_unicast || is_labelled(tunnel.headers, outer) || (ipv6 && is_extension_header(asked[6])))
    return false;

  restored_.grow_front(i, tunnel.size - (tunnel.bridged ? 0 : restored_.offsets[i].network));
  restored_.offsets[i] = outer;
  uint8_t* const frame = restored_.data[i];
  uint8_t* const ip = frame + tunnel.network;
  const auto swap_neighbours = [](uint8_t* first, size_t size) {
    std::swap_ranges(first, first + size, first + size);
  };
  std::memcpy(frame, tunnel.headers, tunnel.size);
  swap_neighbours(frame, ether::kMacSize);
  ipv6 ? swap_neighbours(ip + 8, 16) : swap_neighbours(ip + 12, 4);
  ip[ipv6 ? 7 : 8] = kAnswerTtl;
  ip[1] &= ipv6 ? 0xcf : 0xfc;  // an error takes no part in ECN
  mend_pppoe_length(frame, outer, restored_.length[i] - tunnel.network);
  seal_tunnel(ip, restored_.length[i] - tunnel.network);
  return true;
}

bool Answers::send(unsigned i, Complaint complaint, uint32_t mtu) noexcept {
  const Burst& burst = *burst_;
  const HopEvent event = kComplaints[static_cast<unsigned>(complaint)].event;
  if (snapshot_->icmp_pps == 0) return false;
  if (log_.counters == nullptr) {
    const bool may = make(i, complaint, mtu) != nullptr;
    if (may) log_.add(i, event, mtu);
    return may;
  }
  const Ticks now = kTicksPerNanosecond *
                    (burst.nanoseconds != nullptr
                         ? burst.nanoseconds[i]
                         : std::chrono::nanoseconds(std::chrono::steady_clock::now() - made_).count());
  const Ticks cost = kTicksPerSecond / snapshot_->icmp_pps;
  Budget& budget = budgets_[complaint == Complaint::TooBig ? 1 : 0];
  // The rate comes first, so that a flood costs no copies. Only an answer is paid for.
  Ticks all = budget.all;
  if (TokenBucket::pay(all, now, cost, kTicksPerSecond)) {
    if (restore(i) == nullptr) return false;
    uint32_t sender = 0;
    for (const uint32_t word : HeaderEditor(restored_, i).address(HeaderEditor::Source))
      sender = (sender + word) * 0x9e3779b1;
    Ticks& of_sender = budget.by_sender[sender >> (32 - kSenderBits)];
    if (Ticks own = of_sender; TokenBucket::pay(own, now, 2 * cost, kTicksPerSecond)) {
      if (make(i, complaint, mtu) == nullptr) return false;
      budget.all = all;
      of_sender = own;
      if (burst.copies != nullptr) burst.copies->send_answers(restored_, just_packet(i));
      log_.add(i, event, mtu);
      return true;
    }
  }
  log_.add(i, HopEvent::Limited);
  return false;
}

}  // namespace weir
