#include "weir/replay/frame_maker.h"

#include <fmt/core.h>
#include <netinet/ip.h>

#include <array>
#include <optional>

#include "weir/base/error.h"
#include "weir/packet/checksum.h"
#include "weir/packet/ether.h"
#include "weir/packet/kinds.h"

namespace weir {
namespace {

class FrameMaker {
 public:
  explicit FrameMaker(ByteView match) : possible_(kinds_meeting(match)) {
    Term term;
    for (TermReader reader(match); reader.next(term);) {
      if (auto& value = values_[static_cast<unsigned>(term.field)]; !value) value = term.first;
    }
  }

  Bytes make() && {
    put(get(Field::DstMac, 0x020000000002), 6);
    put(get(Field::SrcMac, 0x020000000001), 6);
    if (has(Field::VlanId) || has(Field::VlanPrio) || has(Field::VlanProto) || has(Field::CvlanId)) {
      const auto kind = static_cast<size_t>(get(Field::VlanProto, has(Field::CvlanId) ? 1 : 0));
      if (kind >= std::size(ether::kTagTypes))
        throw InputError("vlan_proto: expected 802.1q, 802.1ad or 0x9100");
      put(ether::kTagTypes[kind], 2);
      put(get(Field::VlanPrio, 0) << 13 | get(Field::VlanId, 1), 2);
    }
    if (has(Field::CvlanId)) put(0x81000000 | get(Field::CvlanId, 0), 4);

    if (prefer(kinds::kIpv4 & kinds::kBare) || prefer(kinds::kIpv6 & kinds::kBare)) {
      put(is(kinds::kIpv6) ? ether::kIpv6 : ether::kIpv4, 2);
      put_ip();
    } else if (prefer(kinds::kArp)) {
      put_arp();
    } else if (prefer(kinds::kMpls)) {
      put(get(Field::EthType, ether::kMpls), 2);
      put_label();
      put_inner_packet();
    } else if (prefer(kinds::kPppoe)) {
      put_session();
    } else {
      put(get(Field::EthType, 0), 2);
      pad();
    }
    return std::move(frame_);
  }

 private:
  bool has(Field field) const { return values_[static_cast<unsigned>(field)].has_value(); }
  FieldValue get(Field field, FieldValue otherwise) const {
    return values_[static_cast<unsigned>(field)].value_or(otherwise);
  }
  bool is(PacketKinds wanted) const { return (possible_ & wanted) != 0; }

  // Settles on these kinds if the match allows one.
  bool prefer(PacketKinds wanted) {
    if (is(wanted)) possible_ &= wanted;
    return is(wanted);
  }

  void put(FieldValue value, unsigned size) {
    while (size-- > 0) frame_ += static_cast<char>(value >> 8 * size);
  }

  void put_length(size_t at, size_t length) {
    frame_[at] = static_cast<char>(length >> 8);
    frame_[at + 1] = static_cast<char>(length);
  }
  bool has_flag(unsigned flag) const { return (get(Field::IpFlags, 0) & flag) != 0; }

  // Returns its size, which without ip_len takes in all the rest of the frame.
  size_t fill_ip_packet(size_t start) {
    if (has(Field::IpLen)) {
      const auto length = static_cast<size_t>(get(Field::IpLen, 0));
      if (start + length < frame_.size() || start + length > kLongestFrame) {
        throw InputError(fmt::format("ip_len: with these headers it must be from {} to {}",
                                     frame_.size() - start, kLongestFrame - start));
      }
      frame_.resize(start + length);
    }
    pad();
    return static_cast<size_t>(get(Field::IpLen, frame_.size() - start));
  }

  void pad() {
    const auto length = static_cast<size_t>(get(Field::PktLen, std::max(frame_.size(), kShortestFrame)));
    if (length < frame_.size() || length > kLongestFrame) {
      throw InputError(
          fmt::format("pkt_len: with these headers it must be from {} to {}", frame_.size(), kLongestFrame));
    }
    frame_.resize(length);
  }

  void put_arp() {
    put(0x0806'0001'0800'0604, 8);
    put(get(Field::ArpOp, 1), 2);
    put(get(Field::SrcMac, 0x020000000001), 6);
    put(get(Field::ArpSip, kSourceIpv4), 4);
    put(get(Field::ArpTip, kDestinationIpv4), 10);
    pad();
  }

  void put_label() { put(get(Field::MplsLabel, 16) << 12 | 0x140, 4); }
  void put_inner_packet() { prefer(kinds::kIpv4) || prefer(kinds::kIpv6) ? put_ip() : pad(); }

  void put_session() {
    put(uint32_t{ether::kPppoe} << 16 | 0x1100, 4);
    put(get(Field::PppoeSid, 1) << 16, 4);
    const size_t start = frame_.size();
    const auto protocol =
        static_cast<uint32_t>(get(Field::PppProto, is(kinds::kIpv4) ? ppp::kIpv4 : ppp::kIpv6));
    // PPP has no protocol whose first byte is odd, as that is how it tells a compressed one.
    if ((protocol & 0x100) != 0)
      throw InputError("ppp_proto: no packet has this; its first byte must be even");
    put(protocol, 2);
    if (ppp::is_mpls(protocol)) put_label();
    put_inner_packet();
    put_length(start - 2, frame_.size() - start);
  }

  unsigned usual_protocol() const {
    if (is(kinds::kTcp)) return IPPROTO_TCP;
    if (is(kinds::kUdpOrSctp)) return IPPROTO_UDP;
    if (is(kinds::kIpv6)) return IPPROTO_ICMPV6;
    return IPPROTO_ICMP;
  }

  void put_ip() {
    if (!prefer(kinds::kWhole)) prefer(kinds::kLaterFragment);
    const auto protocol = static_cast<unsigned>(get(Field::IpProto, usual_protocol()));
    const size_t start = frame_.size();
    const bool ipv6 = is(kinds::kIpv6);
    ipv6 ? put_ipv6(protocol) : put_ipv4(protocol);
    const size_t transport = frame_.size();
    if (!is(kinds::kLaterFragment)) put_transport(protocol);
    const size_t size = fill_ip_packet(start);
    ipv6 ? put_length(start + 4, size - kIpv6HeaderSize) : put_length(start + 2, size);
    if (!ipv6) seal_ipv4_header(reinterpret_cast<uint8_t*>(&frame_[start]));
    if (protocol == IPPROTO_UDP && !is(kinds::kLaterFragment))
      put_length(transport + 4, start + size - transport);
  }

  bool has_more_fragments() const { return !is(kinds::kWhole) && !has_flag(kFlagLastFragment); }
  unsigned fragment_offset() const { return is(kinds::kLaterFragment) ? kLaterOffset : 0; }

  void put_ipv4(unsigned protocol) {
    put(0x45, 1);
    put(get(Field::IpTos, 0), 1);
    put(0, 4);
    put((has_flag(kFlagDontFragment) ? IP_DF : 0) | (has_more_fragments() ? IP_MF : 0) | fragment_offset(),
        2);
    put(get(Field::IpTtl, 64) << 24 | protocol << 16, 4);
    put(get(Field::SrcIp, kSourceIpv4), 4);
    put(get(Field::DstIp, kDestinationIpv4), 4);
  }

  void put_ipv6(unsigned protocol) {
    constexpr FieldValue kDocumentation = FieldValue{0x20010db8} << 96;
    put(0x60000000 | get(Field::IpTos, 0) << 20 | get(Field::Ipv6Label, 0), 4);
    put(is(kinds::kWhole) ? protocol : unsigned{IPPROTO_FRAGMENT}, 3);
    put(get(Field::IpTtl, 64), 1);
    put(get(Field::SrcIp, kDocumentation | 1), 16);
    put(get(Field::DstIp, kDocumentation | 2), 16);
    if (is(kinds::kWhole)) return;
    put(protocol << 24 | fragment_offset() << 3 | (has_more_fragments() ? 1 : 0), 4);
    put(1, 4);
  }

  void put_transport(unsigned protocol) {
    constexpr unsigned kEphemeralPort = 49152;
    if ((kinds::of_protocol(protocol) & kinds::kWithPorts) != 0) {
      put(get(Field::SrcPort, kEphemeralPort) << 16 | get(Field::DstPort, kEphemeralPort), 4);
      put(0, protocol == IPPROTO_UDP ? 4 : 8);
      if (protocol == IPPROTO_TCP) put((0x5000 | get(Field::TcpFlags, 0x02)) << 48, 8);
    } else if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6) {
      const unsigned echo_request = protocol == IPPROTO_ICMP ? 8 : 128;
      put(get(Field::IcmpType, echo_request) << 24 | get(Field::IcmpCode, 0) << 16, 4);
    }
  }

  static constexpr size_t kShortestFrame = 60;
  static constexpr size_t kLongestFrame = 65535;
  static constexpr uint32_t kSourceIpv4 = 0xc0000201;       // 192.0.2.1
  static constexpr uint32_t kDestinationIpv4 = 0xc6336401;  // 198.51.100.1
  static constexpr unsigned kLaterOffset = 185;             // behind 1480 bytes

  PacketKinds possible_;
  std::array<std::optional<FieldValue>, kFieldCount> values_;
  Bytes frame_;
};

}  // namespace

Bytes make_frame(ByteView match) { return FrameMaker(match).make(); }

}  // namespace weir
