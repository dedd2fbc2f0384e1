#include "weir/packet/fragmenter.h"

#include <netinet/ip.h>

#include "weir/packet/checksum.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"

namespace weir {
namespace {

constexpr uint32_t kFragmentUnit = 8;
constexpr uint32_t kFragmentHeaderSize = 8;

bool starts_ipv6(const uint8_t* ip) { return ip[0] >> 4 == 6; }
uint32_t ipv4_header_size(const uint8_t* ip) { return (ip[0] & 0xfU) * 4; }

// For a packet that weir has wrapped itself. The clock keeps workers apart, and strangers from guessing.
uint32_t fresh_fragment_id() { return __builtin_ia32_rdtsc() * 0x9e3779b97f4a7c15 >> 32; }

// Writes the header of the fragments after the first, which has only the options that say so, and returns its
// size.
uint32_t write_later_header(const uint8_t* ip, uint8_t (&later)[60]) {
  std::memcpy(later, ip, sizeof(iphdr));
  uint32_t size = sizeof(iphdr);
  for (uint32_t at = size, end = ipv4_header_size(ip); at + 1 < end && ip[at] != IPOPT_EOL;) {
    const uint32_t length = ip[at] == IPOPT_NOP ? 1 : ip[at + 1];
    if (ip[at] != IPOPT_NOP && (length < 2 || at + length > end)) break;
    if (IPOPT_COPIED(ip[at]) != 0) {
      std::memcpy(later + size, ip + at, length);
      size += length;
    }
    at += length;
  }
  while (size % 4 != 0) later[size++] = IPOPT_EOL;
  later[0] = 0x40 | size / 4;
  return size;
}

// PPPoE states the length too: in the frame's own header, or in that of a frame which a tunnel carries.
void mend_sessions(uint8_t* frame, const IpLayers& layers, uint32_t end) {
  const auto mend = [&](uint32_t at) {
    if (load_be32(frame + at - 2) == (uint32_t{ether::kPppoe} << 16 | 0x1100))
      store_be16(frame + at + 4, end - at - ppp::kSessionHeaderSize);
  };
  mend(size_with_tags(frame, end));
  for (unsigned layer = 0; layer + 1 < layers.count; ++layer) {
    const uint32_t at = layers.at[layer];
    const uint32_t protocol = load_be16(frame + at - 2);
    const bool has_room =
        at >= layers.at[layer + 1] + sizeof(iphdr) + ether::kHeaderSize + ppp::kSessionHeaderSize;
    if (has_room && (protocol == ppp::kIpv4 || protocol == ppp::kIpv6))
      mend(at - 2 - ppp::kSessionHeaderSize);
  }
}

void end_frame_at(Burst& burst, unsigned i, uint8_t* frame, const IpLayers& layers, uint32_t end) {
  mend_sessions(frame, layers, end);
  for (unsigned layer = 1; layer < layers.count; ++layer)
    seal_tunnel(frame + layers.at[layer], end - layers.at[layer]);
  burst.set_frame(i, frame, end, end);
}

}  // namespace

void seal_tunnel(uint8_t* ip, uint32_t size) noexcept {
  const bool ipv6 = starts_ipv6(ip);
  const uint32_t header_size = ipv6 ? kIpv6HeaderSize : ipv4_header_size(ip);
  store_be16(ip + (ipv6 ? 4 : 2), ipv6 ? size - header_size : size);
  if (!ipv6) seal_ipv4_header(ip);
  uint8_t* const behind = ip + header_size;
  const uint32_t rest = size - header_size;
  const uint32_t protocol = ip[ipv6 ? 6 : 9];
  if (protocol == IPPROTO_UDP) {
    store_be16(behind + 4, rest);
    if (load_be16(behind + 6) == 0) return;
    store_be16(behind + 6, 0);
    pseudo_header(ip, IPPROTO_UDP, rest).add(behind, rest).store_for_udp(behind + 6);
  } else if (protocol == IPPROTO_GRE && (behind[0] & 0x80) != 0) {
    store_be16(behind + 4, 0);
    Checksum().add(behind, rest).store(behind + 4);
  }
}

void trim_to_ip_packet(Burst& burst, unsigned i, const IpLayers& layers, uint32_t size) noexcept {
  end_frame_at(burst, i, burst.data[i], layers, layers.at[0] + size);
}

bool Fragmenter::start(Burst& burst, unsigned i, const IpLayers& layers, uint32_t room) noexcept {
  layers_ = layers;
  room_ = room;
  uint8_t* const ip = burst.data[i] + layers.at[0];
  if (!burst.is_whole(i) || !(starts_ipv6(ip) ? start_ipv6(burst, i) : start_ipv4(ip))) return false;
  shape(burst, i, burst.data[i]);
  return true;
}

bool Fragmenter::start_ipv4(uint8_t* ip) noexcept {
  const uint32_t size = load_be16(ip + 2);
  const uint32_t flags = load_be16(ip + 6);
  header_size_ = ipv4_header_size(ip);
  offset_ = (flags & IP_OFFMASK) * kFragmentUnit;
  left_ = size - header_size_;
  ends_datagram_ = (flags & IP_MF) == 0;
  // The pieces get new checksums, which would hide a wrong one.
  if (size < header_size_ || header_size_ + kFragmentUnit > room_ || offset_ + left_ > IP_MAXPACKET ||
      !Checksum().add(ip, header_size_).is_valid())
    return false;
  if ((flags & IP_DF) != 0) store_be16(ip + 4, fresh_fragment_id());
  return true;
}

bool Fragmenter::start_ipv6(Burst& burst, unsigned i) noexcept {
  const uint32_t at = layers_.at[0];
  header_size_ = kIpv6HeaderSize + kFragmentHeaderSize;
  if (header_size_ + kFragmentUnit > room_ || burst.headroom(i) < kFragmentHeaderSize) return false;
  burst.grow_front(i, kFragmentHeaderSize);
  std::memmove(burst.data[i], burst.data[i] + kFragmentHeaderSize, at + kIpv6HeaderSize);
  uint8_t* const ip = burst.data[i] + at;
  store_be16(ip + kIpv6HeaderSize, ip[6] << 8);
  store_be32(ip + kIpv6HeaderSize + 4, fresh_fragment_id());
  ip[6] = IPPROTO_FRAGMENT;
  offset_ = 0;
  left_ = load_be16(ip + 4);
  ends_datagram_ = true;
  return true;
}

void Fragmenter::advance(Burst& burst, unsigned i) noexcept {
  const uint32_t at = layers_.at[0];
  const uint8_t* const ip = burst.data[i] + at;
  uint8_t* const payload = burst.data[i] + at + header_size_ + slice_;
  uint8_t header[60];
  if (starts_ipv6(ip)) {
    std::memcpy(header, ip, header_size_);
  } else {
    header_size_ = write_later_header(ip, header);
  }
  uint8_t* const frame = payload - header_size_ - at;
  std::memmove(frame, burst.data[i], at);
  std::memcpy(frame + at, header, header_size_);
  // Each piece is another packet of the tunnel's, which a router may cut again.
  for (unsigned layer = 1; layer < layers_.count; ++layer) {
    uint8_t* const outer = frame + layers_.at[layer];
    if (!starts_ipv6(outer) && (load_be16(outer + 6) & IP_DF) == 0)
      store_be16(outer + 4, fresh_fragment_id());
  }
  offset_ += slice_;
  left_ -= slice_;
  shape(burst, i, frame);
}

void Fragmenter::shape(Burst& burst, unsigned i, uint8_t* frame) noexcept {
  uint8_t* const ip = frame + layers_.at[0];
  slice_ = header_size_ + left_ <= room_ ? left_ : (room_ - header_size_) / kFragmentUnit * kFragmentUnit;
  const bool more = !is_last() || !ends_datagram_;
  if (starts_ipv6(ip)) {
    store_be16(ip + 4, kFragmentHeaderSize + slice_);
    store_be16(ip + kIpv6HeaderSize + 2, offset_ | (more ? 1 : 0));
  } else {
    store_be16(ip + 2, header_size_ + slice_);
    store_be16(ip + 6, offset_ / kFragmentUnit | (more ? IP_MF : 0));
    seal_ipv4_header(ip);
  }
  end_frame_at(burst, i, frame, layers_, layers_.at[0] + header_size_ + slice_);
}

}  // namespace weir
