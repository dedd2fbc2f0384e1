#include "weir/packet/parser.h"

#include <netinet/ip.h>

#include <algorithm>

#include "weir/base/bytes.h"
#include "weir/base/simd.h"
#include "weir/packet/encapsulation.h"
#include "weir/packet/ether.h"
#include "weir/packet/ipv6_extensions.h"
#include "weir/packet/parser_avx2.h"

namespace weir {
namespace {

constexpr uint32_t kLongestPlainFrame = 1522;
constexpr uint32_t kLowestEtherType = 0x600;

// The words that most rule sets never read. Without them the parser does about half the stores.
constexpr WordSet kRareWords = 1U << kWordIp | 1U << kWordTransport | 1U << kWordLink | 1U << kWordDstMac |
                               1U << kWordSrcMac | 1U << kWordMacTails | 1U << kWordInPort |
                               1U << kWordIpMore;

// Walks the headers of one frame. `at_` never passes `end_`, which shrinks to leave out Ethernet padding.
template <bool WithRareWords>
class FrameParser {
 public:
  FrameParser(Burst& burst, unsigned index)
      : burst_(burst), index_(index), frame_(burst.data[index]), end_(burst.length[index]) {}

  [[gnu::always_inline]] Malformed parse() {
    const Malformed cause = ethernet();
    put(kWordTag, tag_);
    if ((tag_ & tag::kFragment) != 0) [[unlikely]]
      burst_.fragments |= just_packet(index_);
    return cause;
  }

 private:
  bool has(uint32_t bytes) const { return end_ - at_ >= bytes; }
  uint32_t u8(uint32_t offset) const { return frame_[at_ + offset]; }
  uint32_t u16(uint32_t offset) const { return load_be16(frame_ + at_ + offset); }
  uint32_t u32(uint32_t offset) const { return load_be32(frame_ + at_ + offset); }
  HeaderOffsets& offsets() { return burst_.offsets[index_]; }

  [[gnu::always_inline]] void put(KeyWord word, uint32_t value) {
    if (WithRareWords || (kRareWords >> word & 1) == 0) burst_.key.word[word][index_] = value;
  }

  [[gnu::always_inline]] Malformed ethernet() {
    offsets() = {ether::kHeaderSize, HeaderOffsets::kAbsent, HeaderOffsets::kAbsent};
    if (!has(ether::kHeaderSize)) return Malformed::ShortEthernet;
    put(kWordInPort, burst_.in_port);
    put(kWordDstMac, u32(0));
    put(kWordSrcMac, u32(6));
    put(kWordMacTails, u16(4) << 16 | u16(10));
    uint32_t type = u16(12);
    at_ = ether::kHeaderSize;

    uint32_t link_bits = 0;
    if (type != ether::kIpv4 && ether::is_vlan(type)) {
      for (uint32_t tags = 0; ether::is_vlan(type); at_ += 4) {
        if ((link_bits & link::kInnerVlan) != 0) return Malformed::TooManyVlans;
        if (!has(4)) return Malformed::ShortVlan;
        tags |= link_bits == 0 ? u16(0) << 16 : u16(0);
        link_bits |=
            link_bits == 0 ? link::kVlan | ether::tag_kind(type) << link::kTagKindShift : link::kInnerVlan;
        put(kWordVlans, tags);
        type = u16(2);
      }
      offsets().network = static_cast<uint16_t>(at_);
    }
    if (type >= kLowestEtherType) link_bits |= link::kHasType | type;
    put(kWordLink, link_bits);

    if (type == ether::kIpv4) [[likely]] {
      return ipv4();
    }
    if (type == ether::kIpv6) return ipv6();
    if (type == ether::kArp) return arp();
    if (type != ether::kPppoe && !ether::is_mpls(type)) return Malformed::No;
    put(kWordLink, link_bits | (type == ether::kPppoe ? link::kPppoe : link::kMpls));
    const Malformed cause = encapsulated(burst_, index_, type);
    tag_ = burst_.key.word[kWordTag][index_];
    return cause;
  }

  // Out of line, and with a parser of its own, so that other frames keep theirs in registers.
  [[gnu::noinline]] static Malformed encapsulated(Burst& burst, unsigned index, uint32_t type) {
    FrameParser parser(burst, index);
    parser.at_ = parser.offsets().network;
    const Malformed cause = parser.unwrap(type);
    parser.put(kWordTag, parser.tag_);
    return cause;
  }

  [[gnu::always_inline]] Malformed unwrap(uint32_t type) {
    const uint32_t frame_end = burst_.wire_length(index_);
    const Encapsulation found = read_encapsulation(type, frame_ + at_, end_ - at_, frame_end - at_);
    if (found.fault != Malformed::No) return found.fault;
    put(kWordMpls, found.word);
    if (found.ip_type == 0) return Malformed::No;
    at_ += found.size;
    offsets().network = static_cast<uint16_t>(at_);
    offsets().encapsulation = found.size;
    if (found.ip_type == ether::kIpv4) return ipv4();

    // IPv6 has no checksum, so a pseudowire can look like a packet that ends before its frame. That must not
    // be dropped as malformed. Nor may a broken packet get past the rules for its addresses.
    const Malformed cause = ipv6();
    if (cause == Malformed::No || cause == Malformed::TooManyExtensions || (tag_ & tag::kFragment) != 0 ||
        type == ether::kPppoe || end_ == burst_.length[index_])
      return cause;
    tag_ = tag::kIp | tag::kIpv6 | IPPROTO_NONE;
    offsets().transport = offsets().network + kIpv6HeaderSize;
    return Malformed::No;
  }

  [[gnu::always_inline]] Malformed arp() {
    if (!has(8)) return Malformed::ShortArp;
    const bool ipv4_over_ethernet = (u16(0) == 1 || u16(0) == 6) && u32(2) == (ether::kIpv4 << 16 | 0x0604);
    if (!ipv4_over_ethernet) return Malformed::No;
    if (!has(28)) return Malformed::ShortArp;
    tag_ = tag::kArp;
    put(kWordTransport, u16(6));
    put(kWordSrc0, u32(14));
    put(kWordDst0, u32(24));
    return Malformed::No;
  }

  // Ends the frame where the IP header says that its packet ends. False if the frame is shorter.
  [[gnu::always_inline]] bool end_after(uint32_t packet_size) {
    if (at_ + packet_size > burst_.wire_length(index_)) return false;
    end_ = std::min(end_, at_ + packet_size);
    return true;
  }

  // Segmentation offload and jumbograms leave the length field of an oversized packet at zero.
  bool is_oversized() {
    return burst_.wire_length(index_) > kLongestPlainFrame && offsets().encapsulation == 0;
  }

  // `stated` is zero where the header gives no length.
  [[gnu::always_inline]] void put_ip_word(uint32_t stated, uint32_t tos, uint32_t ttl) {
    const uint32_t length = stated != 0 ? stated : burst_.wire_length(index_) - at_;
    put(kWordIp, std::min<uint32_t>(length, UINT16_MAX) << 16 | tos << 8 | ttl);
  }

  [[gnu::always_inline]] Malformed ipv4() {
    if (!has(20)) return Malformed::ShortIp;
    if (u8(0) >> 4 != 4) return Malformed::IpVersion;
    const uint32_t header_size = (u8(0) & 0xf) * 4;
    if (header_size < 20 || !has(header_size)) return Malformed::IpHeaderLength;
    const uint32_t total = u16(2);
    if (total < header_size ? total != 0 || !is_oversized() : !end_after(total))
      return Malformed::IpTotalLength;

    const uint32_t fragment = u16(6) & (IP_MF | IP_OFFMASK);
    tag_ = tag::kIp | u8(9);
    const uint32_t dont_fragment = (u16(6) & IP_DF) != 0 ? ip_more::kDontFragment : 0;
    put_ip_word(total, u8(1), u8(8));
    put(kWordIpMore, dont_fragment);
    put(kWordSrc0, u32(12));
    put(kWordDst0, u32(16));
    at_ += header_size;
    if (fragment != 0) [[unlikely]] {
      tag_ |= tag::kFragment;
      if ((fragment & IP_MF) == 0) put(kWordIpMore, dont_fragment | ip_more::kLastFragment);
      if ((fragment & IP_OFFMASK) != 0) return Malformed::No;
      tag_ |= tag::kFirstFragment;
    }
    return transport(IPPROTO_ICMP);
  }

  [[gnu::always_inline]] Malformed ipv6() {
    if (!has(kIpv6HeaderSize)) return Malformed::ShortIp;
    if (u8(0) >> 4 != 6) return Malformed::IpVersion;
    const uint32_t total = u16(4) != 0 || !is_oversized() ? kIpv6HeaderSize + u16(4) : 0;
    if (total != 0 && !end_after(total)) return Malformed::IpTotalLength;
    const uint32_t label = u32(0) & ip_more::kLabel;
    tag_ = tag::kIp | tag::kIpv6;
    put_ip_word(total, u16(0) >> 4 & 0xff, u8(7));
    put(kWordIpMore, label);
    for (uint32_t part = 0; part < 4; ++part) {
      burst_.key.word[kWordSrc0 + 2 * part][index_] = u32(8 + 4 * part);
      burst_.key.word[kWordDst0 + 2 * part][index_] = u32(24 + 4 * part);
    }
    const ExtensionChain chain = walk_extensions(frame_ + at_, end_ - at_);
    if (chain.is_fragment) tag_ |= tag::kFragment;
    if (chain.end == ExtensionChain::End::TooMany) return Malformed::TooManyExtensions;
    if (chain.end == ExtensionChain::End::Cut) return Malformed::ShortExtension;
    tag_ |= chain.protocol;
    if (chain.end == ExtensionChain::End::LaterFragment) {
      if (!chain.more_fragments) put(kWordIpMore, label | ip_more::kLastFragment);
      return Malformed::No;
    }
    if (chain.is_fragment) tag_ |= tag::kFirstFragment;
    at_ += chain.size;
    return transport(IPPROTO_ICMPV6);
  }

  [[gnu::always_inline]] Malformed transport(uint32_t icmp_protocol) {
    offsets().transport = static_cast<uint16_t>(at_);
    const uint32_t protocol = tag_ & tag::kProtocol;
    uint32_t header_size = 8;
    if (protocol == IPPROTO_TCP) {
      if (!has(20)) return Malformed::ShortTransport;
      header_size = (u8(12) >> 4) * 4;
      if (header_size < 20) return Malformed::TcpHeaderLength;
      tag_ |= tag::kPorts | tag::kTcp;
      put(kWordPorts, u32(0));
      put(kWordTransport, u16(12) & 0xfff);
    } else if (protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP) {
      if (protocol == IPPROTO_SCTP) header_size = 12;
      if (!has(header_size)) return Malformed::ShortTransport;
      tag_ |= tag::kPorts;
      put(kWordPorts, u32(0));
    } else if (protocol == icmp_protocol) {
      if (!has(4)) return Malformed::ShortTransport;
      tag_ |= tag::kIcmp;
      put(kWordTransport, u16(0));
    } else {
      return Malformed::No;
    }
    offsets().payload = static_cast<uint16_t>(at_ + header_size);
    return Malformed::No;
  }

  Burst& burst_;
  const unsigned index_;
  const uint8_t* const frame_;
  uint32_t at_ = 0;
  uint32_t end_;
  uint32_t tag_ = 0;
};

template <bool WithRareWords>
PacketMask parse_each(Burst& burst, PacketMask packets, Malformed* causes) {
  PacketMask malformed = 0;
  for (const unsigned i : Bits(packets)) {
    const Malformed cause = FrameParser<WithRareWords>(burst, i).parse();
    if (cause != Malformed::No) [[unlikely]] {
      causes[i] = cause;
      malformed |= PacketMask{1} << i;
    }
  }
  return malformed;
}

}  // namespace

PacketMask parse_burst(Burst& burst, PacketMask packets, WordSet wanted, Malformed* causes) noexcept {
  burst.fragments &= ~packets;
  if (has_avx2()) packets &= ~parse_plain_avx2(burst, packets, wanted);
  if (packets == 0) return 0;
  return (wanted & kRareWords) != 0 ? parse_each<true>(burst, packets, causes)
                                    : parse_each<false>(burst, packets, causes);
}

}  // namespace weir
