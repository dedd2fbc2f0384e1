#pragma once

#include <string_view>

#include "weir/packet/burst.h"

namespace weir {

// Why a frame could not be parsed.
enum class Malformed : uint8_t {
  ShortEthernet,
  ShortVlan,
  TooManyVlans,
  ShortMpls,
  ShortArp,
  ShortIp,
  IpVersion,
  IpHeaderLength,
  IpTotalLength,
  ShortExtension,
  TooManyExtensions,
  ShortTransport,
  TcpHeaderLength,
  ShortPppoe,
  TooManyLabels,
  No,
};
inline constexpr unsigned kMalformedCauses = static_cast<unsigned>(Malformed::No);
inline constexpr std::string_view kMalformedNames[kMalformedCauses] = {
    "short_ethernet",    "short_vlan",      "too_many_vlans",      "short_mpls",
    "short_arp",         "short_ip",        "ip_version",          "ip_header_length",
    "ip_total_length",   "short_extension", "too_many_extensions", "short_transport",
    "tcp_header_length", "short_pppoe",     "too_many_labels"};

// Fills the offsets and at least the key words in `wanted` for each of `packets`, reading nothing past a
// frame's end. Returns those that are malformed, with the reason for packet i in `causes[i]`.
PacketMask parse_burst(Burst& burst, PacketMask packets, WordSet wanted, Malformed* causes) noexcept;

}  // namespace weir
