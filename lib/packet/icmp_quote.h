// ICMP errors, and the packets that they quote (RFC 792, RFC 4443).
#pragma once

#include <optional>

#include "weir/packet/header_editor.h"

namespace weir {

// Of a parsed packet. In ICMPv6 all types below 128 are errors, known or not.
bool is_icmp_error(const HeaderEditor& packet) noexcept;

// The start of the packet that an error is about. Places count from the ICMP header.
struct IcmpQuote {
  static constexpr uint32_t kNetwork = 8;
  // A quote holds this much of the transport header. Hosts ignore one with less.
  static constexpr uint32_t kLeastTransport = 8;

  AddressWords source{};
  AddressWords destination{};
  // Both are 0 if there is no transport header: in a later fragment, or if the quote ends too soon.
  uint32_t protocol = 0;
  uint32_t transport = 0;
  uint32_t end = 0;

  bool has_transport() const noexcept { return transport != 0; }
};

// For a packet that is_icmp_error. Nothing if it is itself a fragment, lacks a whole IP header of its own
// family, or goes to another host than the quoted packet's sender, which it could then reach through
// another's connection.
std::optional<IcmpQuote> read_icmp_quote(const HeaderEditor& packet) noexcept;

}  // namespace weir
