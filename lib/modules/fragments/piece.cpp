#include "weir/modules/fragments/piece.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "weir/packet/header_editor.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"

namespace weir::fragments {
namespace {

// Where the header that splits the packet ends. In a first fragment, more headers may follow it.
uint32_t end_of_fragment_header(const uint8_t* ip, const ExtensionChain& chain) {
  if (chain.fragment_offset != 0 || !chain.more_fragments) return chain.size;
  for (uint32_t at = kIpv6HeaderSize, type = ip[6]; at < chain.size;) {
    const uint8_t* const header = ip + at;
    at += type == IPPROTO_FRAGMENT ? 8 : type == IPPROTO_AH ? (header[1] + 2) * 4 : (header[1] + 1) * 8;
    if (type == IPPROTO_FRAGMENT && (header[3] & 1) != 0) return at;
    type = header[0];
  }
  return chain.size;
}

// The port and the VLAN ids, in 32 bits.
uint64_t link_of(const Burst& burst, unsigned i) {
  const uint8_t* const frame = burst.data[i];
  uint64_t link = burst.in_port;
  for (uint32_t at = ether::kHeaderSize, end = size_with_tags(frame, burst.length[i]); at < end; at += 4)
    link |= uint64_t{load_be16(frame + at) & 0xfffU} << (at == ether::kHeaderSize ? 8 : 20);
  return link;
}

}  // namespace

Fragment read_fragment(Burst& burst, unsigned i, const KeyedHash& hash) noexcept {
  const HeaderEditor packet(burst, i);
  const uint8_t* const ip = packet.network();
  const auto pair = [&](unsigned part) {
    return uint64_t{burst.key.word[kWordSrc0 + 2 * part][i]} << 32 | burst.key.word[kWordDst0 + 2 * part][i];
  };
  Fragment fragment;
  Piece& piece = fragment.piece;
  uint64_t ends = pair(0);
  uint32_t headers = 0;
  if (packet.is_ipv6()) {
    // The protocol is no part of the name here, and later fragments may give another.
    const ExtensionChain chain = walk_extensions(ip, packet.readable_size());
    fragment.datagram = hash(pair(0), link_of(burst, i) << 32 | chain.fragment_id, pair(1), pair(2), pair(3));
    ends += 3 * pair(1) + 5 * pair(2) + 7 * pair(3);
    headers = end_of_fragment_header(ip, chain);
    piece.begin = chain.fragment_offset * 8;
    piece.is_last = !chain.more_fragments;
  } else {
    fragment.datagram = hash(pair(0), link_of(burst, i) << 32 | packet.protocol() << 16 | load_be16(ip + 4));
    headers = (ip[0] & 0xfU) * 4;
    piece.begin = (load_be16(ip + 6) & IP_OFFMASK) * 8;
    piece.is_last = (load_be16(ip + 6) & IP_MF) == 0;
  }
  if (burst.offsets[i].encapsulation != 0) {
    // Sessions and VPNs may use the same addresses. The last label is the VPN's.
    const bool in_session = packet.ether_type() == ether::kPppoe;
    const bool has_label = is_labelled(burst.data[i], burst.offsets[i]);
    fragment.datagram = hash(fragment.datagram, in_session ? load_be16(packet.behind_tags() + 2) : 0,
                             has_label ? load_be32(ip - 4) >> 12 : 0);
  }
  piece.at = burst.offsets[i].network + headers;
  piece.end = piece.begin + packet.ip_size() - headers;
  fragment.is_impossible = piece.end > IP_MAXPACKET || (packet.protocol() == IPPROTO_TCP &&
                                                        piece.begin != 0 && piece.begin < sizeof(tcphdr));
  fragment.ends = ends * 0x9e3779b97f4a7c15 >> 32;
  return fragment;
}

PacketMask in_scope(Burst& burst, PacketMask fragments, Scope scope) noexcept {
  if (scope != Scope::HiddenProtocols) return scope == Scope::All ? fragments : 0;
  PacketMask found = 0;
  for (const unsigned i : Bits(fragments)) {
    const HeaderEditor packet(burst, i);
    if (!packet.is_ipv6()) continue;
    const uint8_t* const ip = packet.network();
    const uint32_t end = end_of_fragment_header(ip, walk_extensions(ip, packet.readable_size()));
    found |= PacketMask{is_extension_header(ip[end - sizeof(ip6_frag)])} << i;
  }
  return found;
}

}  // namespace weir::fragments
