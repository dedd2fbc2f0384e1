#include "weir/pmd_afxdp/offloads.h"

#include <netinet/in.h>
#include <netinet/ip.h>

#include "weir/packet/checksum.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/link_header.h"
#include "weir/packet/parser.h"

namespace weir {
namespace {

constexpr uint8_t kTcpFinPush = 0x09;
constexpr uint8_t kTcpCwr = 0x80;
constexpr uint8_t kGreHasChecksum = 0x80;

bool is_tcp_or_udp(uint32_t protocol) { return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP; }
bool may_be_tunnel(uint32_t protocol) {
  return protocol == IPPROTO_UDP || protocol == IPPROTO_GRE || protocol == IPPROTO_IPIP ||
         protocol == IPPROTO_IPV6;
}
uint32_t least_header(uint32_t protocol) { return protocol == IPPROTO_TCP ? 20 : 8; }

uint8_t* checksum_field(uint8_t* frame, const IpLayer& layer) {
  return frame + layer.transport +
         (layer.protocol == IPPROTO_TCP   ? 16
          : layer.protocol == IPPROTO_UDP ? 6
                                          : 4);
}

// In a tunnel it is optional.
bool tunnel_has_checksum(uint8_t* frame, const IpLayer& outer) {
  if (outer.protocol == IPPROTO_GRE) return (frame[outer.transport] & kGreHasChecksum) != 0;
  return outer.protocol == IPPROTO_UDP && load_be16(checksum_field(frame, outer)) != 0;
}

// Of all that the checksum covers, with its field as it is.
Checksum sum_of_layer(const uint8_t* frame, const IpLayer& layer) {
  const uint32_t size = layer.end - layer.transport;
  return (layer.protocol == IPPROTO_GRE ? Checksum()
                                        : pseudo_header(frame + layer.network, layer.protocol, size))
      .add(frame + layer.transport, size);
}

void store_checksum(const Checksum& sum, uint8_t* field, uint32_t protocol) {
  protocol == IPPROTO_UDP ? sum.store_for_udp(field) : sum.store(field);
}

void seal_layer(uint8_t* frame, const IpLayer& layer) {
  store_be16(checksum_field(frame, layer), 0);
  store_checksum(sum_of_layer(frame, layer), checksum_field(frame, layer), layer.protocol);
}

bool is_unfinished(uint8_t* frame, const IpLayer& layer) {
  // GRE has no pseudo-header.
  if (layer.protocol == IPPROTO_GRE)
    return tunnel_has_checksum(frame, layer) && load_be16(checksum_field(frame, layer)) == 0;
  if (!is_tcp_or_udp(layer.protocol)) return false;
  uint16_t inverse = 0;
  pseudo_header(frame + layer.network, layer.protocol, layer.end - layer.transport).store(&inverse);
  return (inverse ^ load_unaligned<uint16_t>(checksum_field(frame, layer))) == 0xffff;
}

// Of a packet that has been parsed.
std::optional<IpLayer> outer_layer(const Burst& burst, unsigned i) {
  const uint32_t tag_word = burst.key.word[kWordTag][i];
  if ((tag_word & (tag::kIp | tag::kFragment)) != tag::kIp) return std::nullopt;
  const HeaderOffsets& at = burst.offsets[i];
  const uint8_t* const ip = burst.data[i] + at.network;
  const uint32_t size =
      (tag_word & tag::kIpv6) != 0 ? kIpv6HeaderSize + load_be16(ip + 4) : load_be16(ip + 2);
  const IpLayer layer{at.network, at.transport, at.network + size, tag_word & tag::kProtocol};
  const bool fits =
      layer.transport + least_header(layer.protocol) <= layer.end && layer.end <= burst.length[i];
  return fits ? std::optional(layer) : std::nullopt;
}

// The TCP or UDP packet in a tunnel. A tunnel may use any port, so this looks for an IP header whose packet
// ends where the outer one does.
std::optional<IpLayer> inner_layer(const uint8_t* frame, const IpLayer& outer) {
  constexpr uint32_t kLongestTunnel = 320;  // Geneve with all the options that fit, and a link header
  constexpr uint32_t kShortestPacket = 28;
  if (!may_be_tunnel(outer.protocol)) return std::nullopt;
  const uint32_t from = outer.transport + (outer.protocol == IPPROTO_UDP ? 8 : 0);
  for (uint32_t at = from; at <= from + kLongestTunnel && at + kShortestPacket <= outer.end; at += 2) {
    const uint8_t* const ip = frame + at;
    const uint32_t size = outer.end - at;
    IpLayer inner{.network = at, .end = outer.end};
    if (load_be16(ip + 2) == size && ip[0] >= 0x45 && ip[0] <= 0x4f &&
        (load_be16(ip + 6) & (IP_MF | IP_OFFMASK)) == 0) {
      inner.transport = at + (ip[0] & 0xfU) * 4;
      inner.protocol = ip[9];
    } else if (kIpv6HeaderSize + load_be16(ip + 4) == size && ip[0] >> 4 == 6) {
      const ExtensionChain chain = walk_extensions(ip, size);
      if (chain.end != ExtensionChain::End::Protocol || chain.is_fragment) continue;
      inner.transport = at + chain.size;
      inner.protocol = chain.protocol;
    }
    if (is_tcp_or_udp(inner.protocol) && inner.transport + least_header(inner.protocol) <= inner.end)
      return inner;
  }
  return std::nullopt;
}

// The sender has worked out the tunnel's own checksum for the finished packet. If that is then wrong, the
// bytes were only data.
bool finish_inner_checksum(uint8_t* frame, const IpLayer& outer) {
  const std::optional<IpLayer> inner = inner_layer(frame, outer);
  if (!inner || !is_unfinished(frame, *inner)) return false;
  const uint16_t before = load_be16(checksum_field(frame, *inner));
  seal_layer(frame, *inner);
  if (!tunnel_has_checksum(frame, outer) || sum_of_layer(frame, outer).is_valid()) return true;
  store_be16(checksum_field(frame, *inner), before);
  return false;
}

}  // namespace

void finish_checksums(Burst& burst) noexcept {
  Malformed causes[kMaxBurst];
  for (const unsigned i : Bits(burst.all() & ~parse_burst(burst, burst.all(), 1U << kWordTag, causes))) {
    uint8_t* const frame = burst.data[i];
    const std::optional<IpLayer> outer = outer_layer(burst, i);
    if (!outer) continue;
    if (!finish_inner_checksum(frame, *outer) && is_unfinished(frame, *outer)) seal_layer(frame, *outer);
  }
}

bool Segmenter::find_layers(const TapHeader& header, std::span<uint8_t> frame) noexcept {
  parsed_.size = 1;
  parsed_.set_frame(0, frame.data(), frame.size(), frame.size());
  Malformed cause[kMaxBurst];
  if (parse_burst(parsed_, 1, 1U << kWordTag, cause) != 0) return false;
  const std::optional<IpLayer> outer = outer_layer(parsed_, 0);
  if (!outer) return false;
  outer_ = *outer;
  inner_.reset();
  if ((header.flags & TapHeader::kNeedsChecksum) == 0 || header.checksum_start == outer_.transport)
    return is_tcp_or_udp(outer_.protocol);
  inner_ = inner_layer(frame.data(), outer_);
  return inner_ && inner_->transport == header.checksum_start;
}

bool Segmenter::start(const TapHeader& header, std::span<uint8_t> frame) noexcept {
  frame_ = {};
  headers_ = next_ = 0;
  step_ = frame.size();
  if (header.gso_type != 0) {
    if (header.segment_size == 0 || !find_layers(header, frame)) return false;
    const IpLayer cut = inner_.value_or(outer_);
    const uint32_t own = cut.protocol == IPPROTO_TCP ? (frame[cut.transport + 12] >> 4) * 4 : 8;
    if (own < least_header(cut.protocol) || cut.transport + own >= frame.size()) return false;
    headers_ = next_ = cut.transport + own;
    step_ = header.segment_size;
  } else if ((header.flags & TapHeader::kNeedsChecksum) != 0) {
    const size_t field = size_t{header.checksum_start} + header.checksum_offset;
    if (field + 2 > frame.size()) return false;
    const std::span<uint8_t> summed = frame.subspan(header.checksum_start);
    store_checksum(Checksum().add(summed.data(), summed.size()), &frame[field],
                   header.checksum_offset == 6 ? IPPROTO_UDP : IPPROTO_TCP);
  }
  frame_ = frame;
  return true;
}

void Segmenter::write_next(uint8_t* to) noexcept {
  const size_t size = next_size();
  std::memcpy(to, frame_.data(), headers_);
  std::memcpy(to + headers_, &frame_[next_], size - headers_);
  if (headers_ != 0) {
    if (inner_) mend_headers(to, *inner_, size);
    mend_headers(to, outer_, size);
    mend_pppoe_length(to, parsed_.offsets[0], size - outer_.network);
  }
  next_ += size - headers_;
}

void Segmenter::mend_headers(uint8_t* segment, IpLayer layer, size_t size) const noexcept {
  layer.end = size;
  const size_t before = next_ - headers_;  // payload bytes in earlier segments
  uint8_t* const ip = segment + layer.network;
  if (ip[0] >> 4 == 6) {
    store_be16(ip + 4, size - layer.network - kIpv6HeaderSize);
  } else {
    store_be16(ip + 2, size - layer.network);
    store_be16(ip + 4, load_be16(ip + 4) + before / step_);
    seal_ipv4_header(ip);
  }
  uint8_t* const header = segment + layer.transport;
  if (layer.protocol == IPPROTO_TCP) {
    store_be32(header + 4, load_be32(header + 4) + before);
    if (before != 0) header[13] &= ~kTcpCwr;
    if (before + size != frame_.size()) header[13] &= ~kTcpFinPush;
  } else if (layer.protocol == IPPROTO_UDP) {
    store_be16(header + 4, size - layer.transport);
  }
  const bool is_tunnel = inner_ && layer.network == outer_.network;
  if (!is_tunnel || tunnel_has_checksum(segment, layer)) seal_layer(segment, layer);
}

}  // namespace weir
