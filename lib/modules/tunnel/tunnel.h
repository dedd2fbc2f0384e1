// Tunnels: what describes one, and the actions that push and pop its headers.
#pragma once

#include "weir/packet/header_editor.h"
#include "weir/pipeline/action.h"

namespace weir {

enum class TunnelKind : uint8_t { Vxlan, Geneve, Gre, Ipip, Gue };
inline constexpr std::string_view kTunnelNames[] = {"vxlan", "geneve", "gre", "ipip", "gue"};
inline constexpr uint16_t kTunnelPorts[] = {4789, 6081, 0, 0, 6080};  // zero without UDP

constexpr uint16_t usual_port(TunnelKind kind) { return kTunnelPorts[static_cast<unsigned>(kind)]; }

// It is the encoded argument of a push, so it has no padding.
struct TunnelSpec {
  enum Option : uint16_t {
    kIpv6 = 1,        // of the outer header
    kKey = 2,         // always, in VXLAN and Geneve
    kCarriesIp = 4,   // as opposed to the whole frame, which needs new MAC addresses
    kChecksum = 8,    // of UDP
    kSourceMac = 16,  // without these two, the frame's own stay in front
    kDestinationMac = 32,
    kInheritTos = 64,
    kMayFragment = 128,  // an outer IPv4 header leaves DF clear
  };

  AddressWords source{};
  AddressWords destination{};
  std::array<uint8_t, 12> macs{};  // as on the wire
  uint32_t key = 0;
  uint16_t port = 0;  // zero without UDP
  uint16_t mtu = 0;   // the largest outer IP packet; zero to leave that to the port
  uint16_t options = 0;
  uint8_t ttl = 64;
  uint8_t tos = 0;

  bool has(Option option) const { return (options & option) != 0; }
};

// With the usual port, payload and checksum, and no address yet.
TunnelSpec usual_tunnel(TunnelKind kind, bool ipv6);

const ActionType& push_tunnel_type(TunnelKind kind);
const ActionType& pop_tunnel_type();

}  // namespace weir
