#include "weir/pipeline/path_mtu.h"

#include <netinet/ip.h>

#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"
#include "weir/packet/tcp_mss.h"

namespace weir {
namespace {

constexpr uint32_t kUsualMtu = 1500;
constexpr uint32_t kLeastIpv4Mtu = 68;

bool is_ipv6_header(const uint8_t* ip) { return ip[0] >> 4 == 6; }
bool may_fragment(const uint8_t* ip) { return !is_ipv6_header(ip) && (load_be16(ip + 6) & IP_DF) == 0; }

// Segmentation offload leaves the length at zero.
uint32_t stated_size(const uint8_t* ip) {
  const uint32_t stated = load_be16(ip + (is_ipv6_header(ip) ? 4 : 2));
  return stated == 0 ? UINT32_MAX : stated + (is_ipv6_header(ip) ? kIpv6HeaderSize : 0);
}

}  // namespace

uint32_t PathMtu::mtu_of(PortIndex port) const noexcept {
  return burst_->copies != nullptr ? burst_->copies->mtu(port) : 0;
}

uintptr_t PathMtu::end_for(unsigned i, uint32_t port_mtu) const noexcept {
  const uint8_t* const frame = burst_->data[i];
  const uintptr_t by_port =
      port_mtu != 0 ? address_of(frame) + size_with_tags(frame, burst_->length[i]) + port_mtu : UINTPTR_MAX;
  return (limited_ & just_packet(i)) != 0 ? std::min(ends_[i], by_port) : by_port;
}

PacketMask PathMtu::too_big(PacketMask packets, uint32_t port_mtu) const noexcept {
  PacketMask doubtful = limited_;
  if (port_mtu != 0) doubtful |= packets_above(burst_->key.word[kWordLength], port_mtu + ether::kHeaderSize);
  PacketMask found = 0;
  for (const unsigned i : Bits(packets & doubtful))
    found |= PacketMask{address_of(burst_->data[i]) + burst_->wire_length(i) > end_for(i, port_mtu)} << i;
  return found;
}

void PathMtu::note_layer(unsigned i) noexcept {
  Nest& nest = nests_[i];
  const bool is_ip = (burst_->key.word[kWordTag][i] & tag::kIp) != 0;
  const uint8_t* const ip = is_ip ? burst_->data[i] + burst_->offsets[i].network : nullptr;
  if ((wrapped_ & just_packet(i)) == 0) {
    wrapped_ |= just_packet(i);
    nest.count = 0;
  } else if (ip == nullptr || nest.count > IpLayers::kMost || ip == nest.ip[nest.count - 1]) {
    return;
  }
  if (nest.count < IpLayers::kMost) nest.ip[nest.count] = ip;
  ++nest.count;
}

void PathMtu::left_tunnels(PacketMask packets, const uint16_t* overheads) noexcept {
  for (const unsigned i : Bits(packets & ~wrapped_))
    overheads_[i] = overheads[i] + ((tunnelled_ & just_packet(i)) != 0 ? overheads_[i] : 0);
  tunnelled_ |= packets & ~wrapped_;
  limited_ &= ~packets;
  clamping_ &= ~packets;
  for (const unsigned i : Bits(packets & wrapped_)) {
    Nest& nest = nests_[i];
    const auto is_gone = [&](const uint8_t* ip) { return ip != nullptr && ip < burst_->data[i]; };
    while (nest.count != 0 && nest.count <= IpLayers::kMost && is_gone(nest.ip[nest.count - 1])) --nest.count;
    if (nest.count <= 1) wrapped_ &= ~just_packet(i);
  }
}

void PathMtu::clamp_mss(unsigned i, std::optional<uint32_t> most) noexcept {
  const HeaderEditor packet(*burst_, i);
  if (!most) {
    syns_[i] = {packet.network(), packet.transport(), packet.transport_size()};
    clamping_ |= just_packet(i);
    answers_.keep(just_packet(i));  // for PPPoE and labels on its way in
  } else if (lower_mss(packet.transport(), packet.transport_size(), *most)) {
    log_.add(i, HopEvent::Clamped, *most);
  }
}

// The option limits what the SYN's sender is sent, which leaves by the way that the SYN came in. So that way
// counts as well. A tunnel's checksum stays right, since the segment's own sum does not change.
void PathMtu::clamp(unsigned i, uint32_t port_mtu) noexcept {
  const Syn& syn = syns_[i];
  const auto or_usual = [](uint32_t mtu) { return mtu != 0 ? mtu : kUsualMtu; };
  const int64_t out = static_cast<int64_t>(end_for(i, or_usual(port_mtu)) - address_of(syn.ip));
  const Burst* const arrival = answers_.restore(i);
  const int64_t in = int64_t{or_usual(mtu_of(burst_->in_port))} -
                     (arrival != nullptr ? arrival->offsets[i].encapsulation : 0) -
                     ((tunnelled_ & just_packet(i)) != 0 ? overheads_[i] : 0);
  const auto room = static_cast<uint32_t>(std::max<int64_t>(std::min(in, out), kLeastIpv4Mtu));
  const uint32_t most = room - (is_ipv6_header(syn.ip) ? kIpv6HeaderSize : 20) - 20;
  if (lower_mss(syn.tcp, syn.readable, most)) log_.add(i, HopEvent::Clamped, most);
}

// For a packet that is too big. Returns true if cuts_[i] says how to cut it, and otherwise tells its sender.
bool PathMtu::remedy(unsigned i, uint32_t port_mtu) noexcept {
  Burst& burst = *burst_;
  Malformed causes[kMaxBurst];
  if ((long_ & just_packet(i)) == 0 || parse_burst(burst, just_packet(i), 0, causes) != 0) return false;
  note_layer(i);
  const Nest& nest = nests_[i];
  const uintptr_t end = end_for(i, port_mtu);
  const auto room_of = [&](const uint8_t* ip) {
    return static_cast<uint32_t>(end > address_of(ip) ? end - address_of(ip) : 0);
  };
  const auto cut_from = [&](unsigned innermost) {
    Cut& cut = cuts_[i] = {.room = room_of(nest.ip[innermost])};
    for (unsigned layer = innermost; layer < nest.count; ++layer)
      cut.layers.at[cut.layers.count++] = nest.ip[layer] - burst.data[i];
    return true;
  };
  const bool may_cut = nest.count <= IpLayers::kMost && burst.is_whole(i);
  const bool is_wrapped = may_cut && nest.count > 1;

  if (const uint8_t* const inner = nest.ip[0]) {
    // Inside the tunnel, so that its far end has nothing to put together (RFC 4459, RFC 7348).
    if (may_cut && (may_fragment(inner) || stated_size(inner) <= room_of(inner))) return cut_from(0);
    // An IPv6 sender goes no lower, so the tunnel must carry this in pieces (RFC 2473 7.1, RFC 4213 3.2).
    if (is_ipv6_header(inner) && stated_size(inner) <= kLeastIpv6Mtu)
      return is_wrapped && cut_from(nest.count - 1);
    const bool is_told = (answered_ & just_packet(i)) != 0 || may_fragment(inner) ||
                         answers_.send(i, Complaint::TooBig, std::max(room_of(inner), kLeastIpv4Mtu));
    answered_ |= PacketMask{is_told} << i;
    if (is_told) return false;
    // A sender that may not be told, such as one behind MPLS labels, would never send less.
    if (is_wrapped && answers_.make(i, Complaint::TooBig) == nullptr) return cut_from(nest.count - 1);
  }
  return is_wrapped && may_fragment(nest.ip[nest.count - 1]) && cut_from(nest.count - 1);
}

void PathMtu::judge(PacketMask packets, Drops& drops) noexcept {
  Burst& burst = *burst_;
  cutting_ = 0;
  packets &= long_ | limited_ | clamping_;
  const auto fit = [&](PacketMask together, uint32_t port_mtu) {
    for (const unsigned i : Bits(together & clamping_)) clamp(i, port_mtu);
    const PacketMask found = too_big(together, port_mtu);
    const PacketMask over_limit = found != 0 ? too_big(found, 0) : 0;
    for (const unsigned i : Bits(found)) {
      if (remedy(i, port_mtu)) {
        const Cut& cut = cuts_[i];
        if (const uint32_t size = stated_size(burst.data[i] + cut.layers.at[0]); size <= cut.room) {
          trim_to_ip_packet(burst, i, cut.layers, size);
          continue;
        }
        if (fragmenters_[i].start(burst, i, cut.layers, cut.room)) {
          cutting_ |= just_packet(i);
          log_.add(i, HopEvent::Fragmented, cut.room);
          continue;
        }
      }
      if ((over_limit & just_packet(i)) == 0) continue;
      answers_.put_back(i);  // captures and the history of drops should show the sender, not the tunnel
      drops.add(i, DropCause::TooBig);
    }
  };
  if (const PacketMask passing = packets & (limited_ | clamping_) & burst.with_verdict(Verdict::Pass))
    fit(passing, 0);
  for (packets &= burst.with_verdict(Verdict::Forward) | burst.with_verdict(Verdict::Tx); packets != 0;) {
    const PortIndex port = burst.out_port[*Bits(packets)];
    const PacketMask together = packets & packets_with(burst.out_port, port);
    fit(together, mtu_of(port));
    packets &= ~together;
  }
}

void PathMtu::send_fragments() noexcept {
  while (cutting_ != 0) {
    if (burst_->copies != nullptr) burst_->copies->send_by_verdict(*burst_, cutting_);
    for (const unsigned i : Bits(cutting_)) {
      fragmenters_[i].advance(*burst_, i);
      if (fragmenters_[i].is_last()) cutting_ &= ~just_packet(i);
    }
  }
}

// Returns the packets whose copies are left to the port.
PacketMask PathMtu::fit_copies(PacketMask packets, PortIndex port, CopySink& sink) noexcept {
  const uint32_t port_mtu = mtu_of(port);
  for (const unsigned i : Bits(packets & clamping_)) clamp(i, port_mtu);
  const PacketMask found = too_big(packets, port_mtu);
  if (found == 0) return packets;
  packets &= ~too_big(found, 0);
  for (const unsigned i : Bits(found)) {
    if (!remedy(i, port_mtu) || burst_->length[i] > sizeof copied_frame_ - kOfflineHeadroom) continue;
    send_cut_copy(i, port, sink);
    packets &= ~just_packet(i);
  }
  return packets;
}

void PathMtu::send_cut_copy(unsigned i, PortIndex port, CopySink& sink) noexcept {
  const Burst& burst = *burst_;
  const Cut& cut = cuts_[i];
  copy_.size = i + 1;
  copy_.in_port = burst.in_port;
  copy_.find_headroom = headroom_from_buffer;
  copy_.buffer[i] = copied_frame_;
  copy_.set_frame(i, copied_frame_ + kOfflineHeadroom, burst.length[i], burst.length[i]);
  std::memcpy(copy_.data[i], burst.data[i], burst.length[i]);
  Malformed causes[kMaxBurst];
  parse_burst(copy_, just_packet(i), 0, causes);  // a port may spread its frames by their keys

  if (const uint32_t size = stated_size(copy_.data[i] + cut.layers.at[0]); size <= cut.room) {
    trim_to_ip_packet(copy_, i, cut.layers, size);
  } else {
    Fragmenter fragmenter;
    if (!fragmenter.start(copy_, i, cut.layers, cut.room)) return;
    log_.add(i, HopEvent::Fragmented, cut.room);
    for (; !fragmenter.is_last(); fragmenter.advance(copy_, i)) sink.send_copies(copy_, just_packet(i), port);
  }
  sink.send_copies(copy_, just_packet(i), port);
}

}  // namespace weir
