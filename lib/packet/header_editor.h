#pragma once

#include <netinet/in.h>

#include <array>

#include "weir/packet/burst.h"
#include "weir/packet/checksum.h"

namespace weir {

// An address as the key holds it. IPv4 has only the first word.
using AddressWords = std::array<uint32_t, 4>;

// Whether hops are left of an IPv4 source route or an IPv6 routing header, among these `size` bytes of
// headers. Checksums then cover the last hop in place of the header's destination.
bool is_source_routed(const uint8_t* ip, uint32_t size) noexcept;

// Changes the headers of one parsed packet in place. It keeps the checksums right, and the key's addresses
// and ports. The caller makes sure that the packet has the header.
class HeaderEditor {
 public:
  enum Side : unsigned { Source, Destination };

  HeaderEditor(Burst& burst, unsigned packet) noexcept
      : burst_(burst),
        i_(packet),
        tag_(burst.key.word[kWordTag][packet]),
        network_(burst.data[packet] + burst.offsets[packet].network) {}

  bool has(uint32_t tag_bits) const noexcept { return (tag_ & tag_bits) == tag_bits; }
  bool is_ipv6() const noexcept { return has(tag::kIpv6); }
  uint32_t protocol() const noexcept { return tag_ & tag::kProtocol; }
  uint8_t* network() const noexcept { return network_; }
  uint8_t* transport() const noexcept { return burst_.data[i_] + burst_.offsets[i_].transport; }
  // Where PPPoE's header or the top label lies, if there is one.
  uint8_t* behind_tags() const noexcept { return network_ - burst_.offsets[i_].encapsulation; }
  uint32_t ether_type() const noexcept { return load_be16(behind_tags() - 2); }

  // Of the IP packet with its header, and so without the frame's padding.
  uint32_t ip_size() const noexcept {
    const uint32_t stated = load_be16(network_ + (is_ipv6() ? 4 : 2));
    const uint32_t rest = burst_.wire_length(i_) - burst_.offsets[i_].network;
    // Segmentation offload leaves it at zero.
    if (stated == 0 && rest > 1500) [[unlikely]]
      return rest;
    return is_ipv6() ? stated + 40 : stated;
  }

  // As much of it, and of what follows its headers, as may be read.
  uint32_t readable_size() const noexcept {
    return std::min(burst_.length[i_] - burst_.offsets[i_].network, ip_size());
  }
  uint32_t transport_size() const noexcept {
    return readable_size() - static_cast<uint32_t>(transport() - network_);
  }

  uint32_t ttl() const noexcept { return network_[is_ipv6() ? 7 : 8]; }
  void set_ttl(uint32_t ttl) noexcept {
    if (is_ipv6()) {
      network_[7] = static_cast<uint8_t>(ttl);
    } else {
      set_ipv4_half(8, ttl << 8 | network_[9]);
    }
  }

  uint32_t tos() const noexcept { return is_ipv6() ? load_be16(network_) >> 4 & 0xff : network_[1]; }
  void set_tos(uint32_t tos) noexcept {
    if (is_ipv6()) {
      store_be16(network_, (load_be16(network_) & 0xf00f) | tos << 4);
    } else {
      set_ipv4_half(0, network_[0] << 8 | tos);
    }
  }

  uint32_t ipv6_label() const noexcept { return load_be32(network_) & ip_more::kLabel; }
  void set_ipv6_label(uint32_t label) noexcept {
    store_be32(network_, (load_be32(network_) & ~ip_more::kLabel) | label);
  }

  // Inline, because words that are stored singly and loaded together stall the processor.
  [[gnu::always_inline]] AddressWords address(Side side) const noexcept {
    if (!is_ipv6()) return {address_word(side, 0)};
    return {address_word(side, 0), address_word(side, 1), address_word(side, 2), address_word(side, 3)};
  }
  [[gnu::always_inline]] void set_address(Side side, const AddressWords& address) noexcept {
    if (!is_plain_ipv4()) return HeaderEditor(*this).set_any_address(side, address);
    uint8_t* const field = network_ + 12 + 4 * side;
    const Checksum changes = Checksum().change(load_be32(field), address[0]);
    store_be32(field, address_word(side, 0) = address[0]);
    changes.update(network_ + 10);
    has(tag::kTcp) ? changes.update(transport() + 16) : changes.update_for_udp(transport() + 6);
  }

  // False, with nothing changed, for SCTP that is not all there: its CRC needs every byte.
  [[nodiscard]] bool set_port(Side side, uint32_t port) noexcept;

  // 16 bits at an even offset in a TCP, UDP or ICMP header.
  void set_transport_half(unsigned offset, uint32_t value) noexcept;

 private:
  uint32_t& address_word(Side side, unsigned part) const noexcept {
    return burst_.key.word[kWordSrc0 + 2 * part + side][i_];
  }
  // With no options, and a TCP or UDP header behind.
  bool is_plain_ipv4() const noexcept {
    return has(tag::kPorts) && network_[0] == 0x45 && protocol() != IPPROTO_SCTP;
  }
  void set_any_address(Side side, const AddressWords& address) noexcept;
  void set_ipv4_half(unsigned offset, uint32_t value) noexcept {
    Checksum().change(load_be16(network_ + offset), value).update(network_ + 10);
    store_be16(network_ + offset, value);
  }
  void update_transport_checksum(const Checksum& changes) noexcept;

  Burst& burst_;
  const unsigned i_;
  const uint32_t tag_;
  uint8_t* const network_;
};

}  // namespace weir
